"""The reward engine: when to call each model and what to pay, on arrays. It sees no env."""
