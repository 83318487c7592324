"""Download a folder once, and copy it to the other nodes over the fabric."""
