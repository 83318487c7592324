"""Plan each model, and how several models share the nodes."""
