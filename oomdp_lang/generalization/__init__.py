"""One policy for every size of a domain, learned from its small tasks."""
