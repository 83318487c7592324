"""Private: what runs on a node. Standard library only; the same code serves the modules and `gb10-node`."""
