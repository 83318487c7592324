"""The router: it finds a request's model, lets it wait for its turn, passes it back to HAProxy, and counts it."""
