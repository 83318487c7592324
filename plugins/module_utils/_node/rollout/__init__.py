"""The steps of a change and their order. A run takes them, or the watchdog if the run was cut off."""
