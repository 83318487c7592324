"""Recovery without a controller: each replica's lead judges it by its tokens, and has all of its ranks restarted."""
