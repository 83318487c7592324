"""What joins the controller's code to Ansible."""
