"""The machine itself: Debian packages, permissions, safeguards, ports and the page cache."""
