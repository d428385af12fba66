"""Reachable states, exact values, model checks and exports."""
