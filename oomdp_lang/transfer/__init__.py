"""Mappings between tasks, and the options built on them."""
