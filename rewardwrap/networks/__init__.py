"""Torch modules that no maintained library has. Attribute names match the checkpoints' keys."""
