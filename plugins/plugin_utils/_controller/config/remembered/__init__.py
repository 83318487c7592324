"""What the nodes remember of the inventory and of later decisions, and what that means for the settings."""
