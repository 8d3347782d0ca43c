"""The training loop that all fits share, its data, and the folder of a fitted model."""
