"""The order of a change, and a node's part in it. A run carries the steps out, or the watchdog if the run was lost."""
