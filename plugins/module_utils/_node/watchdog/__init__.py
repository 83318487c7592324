"""Recovery without a controller: a replica's lead restarts all of its ranks when it stops producing tokens."""
