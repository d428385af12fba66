"""OPT, option-based policy transfer."""
