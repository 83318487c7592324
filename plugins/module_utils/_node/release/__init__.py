"""Build and install a release: locked packages with their NCCL, or a container image."""
