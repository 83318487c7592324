"""The sources of the fake wheels. Each package stands alone and needs only the standard library."""
