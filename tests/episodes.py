"""Episodes whose frames are flat levels, and a reward that pays the level."""

import numpy as np
from dials import video

import rewardwrap as rw
from rewardwrap.evaluation import Episode


def level(fn=lambda levels: levels, **options):
    return rw.rewards.PerFrame(lambda frames: fn(frames[:, 0, 0, 0].astype(float)), **options)


def labelled(task="task", **videos):
    """`failure=[(0, 1), (0, 2)]` makes two failures of two frames each."""
    return [
        Episode(f"{label}{number}", task, video(*levels), label)
        for label, own in videos.items()
        for number, levels in enumerate(own)
    ]


def graded(shares, task="task"):
    return [Episode(str(n), task, video(0, 1), None, share) for n, share in enumerate(shares)]


def save(path, *levels):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, frames=video(*levels), num_frames=len(levels))  # As Robometer saves them.
    return path


def recording(levels, rewards, terminated=False):
    actions = np.arange(1.0, len(levels))[:, None]
    observations = np.zeros((len(levels), 1))
    ends = terminated, not terminated
    return rw.Recording(video(*levels), observations, actions, np.array(rewards), *ends, 10.0)
