"""Finds, reads, splits and checks demos, for every reward."""

from rewardwrap.demos.finding import find_demos, find_images, find_videos
from rewardwrap.demos.selection import Selection

__all__ = ["Selection", "find_demos", "find_images", "find_videos"]
