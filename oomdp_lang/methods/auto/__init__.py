"""`auto`: learning under a regression prior that is fitted to the sources. docs/auto.md gives the whole algorithm."""
