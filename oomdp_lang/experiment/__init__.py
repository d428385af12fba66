"""Trials of several methods on one target, and their statistics."""
