"""RDDL (Sanner, 2010), with the meaning that pyRDDLGym 2.7 gives it."""
