"""The steps of a change and their order. A run carries them out, or the watchdog does if the run was lost."""
