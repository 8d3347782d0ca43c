"""The per-env wrappers: plain gymnasium wrappers in NumPy, which are safe to run in workers."""
