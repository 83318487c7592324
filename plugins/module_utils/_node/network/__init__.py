"""The QSFP fabric and the firewall: read them, probe the cables, and change them as a transaction."""
