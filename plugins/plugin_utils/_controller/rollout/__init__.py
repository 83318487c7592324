"""The controller's decisions in a rollout, a rollback, a stop or a removal."""
