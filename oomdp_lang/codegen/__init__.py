"""From a typed model to LLVM IR."""
