"""What a test asks a cluster with, or hears from it by, on the lab's LAN."""
