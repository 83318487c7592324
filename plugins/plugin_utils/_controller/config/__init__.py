"""Turn the inventory, its presets and its recipe into checked settings."""
