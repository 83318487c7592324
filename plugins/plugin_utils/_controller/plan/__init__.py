"""Compute the plan: a pure function from the settings and the nodes' facts to everything that the roles do."""
