"""Benchmarks. Run them from the top folder, as `python -m benchmarks.NAME`."""
