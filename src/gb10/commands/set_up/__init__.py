"""The commands that set up new Sparks to serve a model."""
