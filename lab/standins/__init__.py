"""Programs that take the place of a Spark's hardware tools inside a node."""
