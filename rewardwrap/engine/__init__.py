"""The reward engine. It decides when to call each model and what to pay, on arrays alone."""
