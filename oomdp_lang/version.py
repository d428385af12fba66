"""The package's version."""

__version__ = "0.6.1"
