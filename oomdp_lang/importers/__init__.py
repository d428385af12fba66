"""Turns models in other languages into .oomdp text. Nothing else in the package knows those languages."""
