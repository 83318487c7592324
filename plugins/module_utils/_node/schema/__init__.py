"""Names, paths and records that the controller and the nodes share. This package imports nothing else of ours."""
