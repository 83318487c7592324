"""HAProxy, which checks the API key and spreads requests over the replicas."""
