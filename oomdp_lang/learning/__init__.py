"""The episode loop, the temporal-difference rules, and rollouts."""
