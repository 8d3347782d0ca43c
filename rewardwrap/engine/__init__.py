"""The reward engine: what to capture, when to call a model and what to pay. It sees no env."""
