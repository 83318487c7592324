"""The network's part of the plan: cables, addresses, netplan and the firewall."""
