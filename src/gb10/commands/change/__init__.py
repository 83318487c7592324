"""The commands that change what serves, and on which nodes."""
