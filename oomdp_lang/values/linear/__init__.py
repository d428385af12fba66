"""Q-values that are linear in features: tile coding and sparse distributed memories."""
