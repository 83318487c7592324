"""What this build says about itself."""

__version__ = "0.0.0+cu130"
cuda = "13.0"
