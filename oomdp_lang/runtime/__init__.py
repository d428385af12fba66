"""A compiled task as Python objects."""
