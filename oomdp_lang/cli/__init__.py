"""The commands `oomdp` and `oomdp-run`. Only a process of our own imports them."""

import gc

# Imports, trees and IR are many small objects, which Python would scan over and over.
gc.set_threshold(300_000)
