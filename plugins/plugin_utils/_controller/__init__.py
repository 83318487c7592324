"""Private: what runs on the controller."""
