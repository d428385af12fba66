"""The package's version."""

__version__ = "0.5.0"
