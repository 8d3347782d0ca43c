"""Logs a run's episodes while it trains, and reports whether its reward is being hacked."""

from rewardwrap.watch.watcher import Watcher

__all__ = ["Watcher"]
