"""Torch modules that no kept library has. Their attribute names are the checkpoints' keys."""
