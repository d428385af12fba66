"""Which tasks can be sources for a target, and how their states and actions correspond."""
