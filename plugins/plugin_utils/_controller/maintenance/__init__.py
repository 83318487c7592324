"""Updates, reboots and restarts: which nodes stop together, and what an update may do."""
