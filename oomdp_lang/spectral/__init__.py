"""Proto-value functions, least-squares policy iteration, and the transfer of bases."""
