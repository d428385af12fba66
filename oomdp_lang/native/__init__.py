"""The calling convention, the machine-code engine and kernels."""
