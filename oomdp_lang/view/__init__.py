"""Pictures of states, policies and values."""
