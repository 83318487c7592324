"""Find the slips in an inventory's files that Ansible would pass over."""
