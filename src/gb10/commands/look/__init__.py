"""The commands that examine and measure a cluster."""
