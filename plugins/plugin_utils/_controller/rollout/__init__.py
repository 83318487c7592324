"""The controller's decisions while the nodes change, return or leave."""
