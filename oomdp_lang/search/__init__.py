"""Online planning: search from the present state, for a budget of time or of simulations."""
