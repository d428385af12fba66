"""Q-values in a table, with one row for each state up to renaming."""
