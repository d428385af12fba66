"""The commands `oomdp` and `oomdp-run`."""
