"""Behind HAProxy, in a cluster of several models: find the model that a request names, and hand the request back."""
