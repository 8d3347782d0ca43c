"""The reward engine as a wrapper, and the controls that reach it from outside."""
