"""Ansible callback plugins."""
