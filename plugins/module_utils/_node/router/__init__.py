"""The router for several models: it finds the model that a request names, and passes the request back to HAProxy."""
