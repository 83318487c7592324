"""Stop the model, and take gb10.cluster off a node."""
