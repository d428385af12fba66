"""Imports PPDDL 1.0 (Younes and Littman, 2004), and the PDDL without time that it extends."""
