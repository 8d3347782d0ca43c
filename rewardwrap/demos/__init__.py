"""Finds, reads, splits and checks demos, for every reward."""

from rewardwrap.demos.finding import find_demos, find_videos, read_images
from rewardwrap.demos.selection import Selection

__all__ = ["Selection", "find_demos", "find_videos", "read_images"]
