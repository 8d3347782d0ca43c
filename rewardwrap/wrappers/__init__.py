"""The per-env half of the stack: plain gymnasium wrappers in NumPy, safe to run in workers."""
