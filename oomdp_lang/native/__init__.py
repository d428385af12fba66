"""The calling convention, the machine-code engine and the Numba kernel decorator."""
