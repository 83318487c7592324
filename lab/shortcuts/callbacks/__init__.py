"""Callback plugins for the lab's runs."""
