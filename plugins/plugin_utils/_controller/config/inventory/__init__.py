"""Find the mistakes in an inventory's files that Ansible would ignore."""
