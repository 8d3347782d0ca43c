"""Adapters for particular trainers."""
