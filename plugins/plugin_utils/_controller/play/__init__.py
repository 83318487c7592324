"""Connect the controller's code to Ansible."""
