"""The commands that stop, start and update what is installed."""
