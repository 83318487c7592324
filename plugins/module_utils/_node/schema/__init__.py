"""Names, places and records that the controller and the nodes share. It imports nothing else of ours."""
