"""The commands that take Sparks from unboxed to answering."""
