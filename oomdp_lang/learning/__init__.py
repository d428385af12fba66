"""Temporal-difference learning over primitive actions and options."""
