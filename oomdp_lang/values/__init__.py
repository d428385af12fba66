"""Value tables and the policies read from them."""
