"""Encoders whose embeddings of a Counter's frames can be worked out by hand."""

import numpy as np
import torch

from rewardwrap.encoders import Encoder


class Level(Encoder):
    """Embeds a clip as its frames' pixel values. It notes the clips of each call."""

    size = (8, 8)

    def __init__(self, frames=1):
        self.frames, self.calls = frames, []

    def embed(self, clips):
        self.calls.append(clips[:, :, 0, 0, 0].tolist())
        return torch.tensor(self.calls[-1], dtype=torch.float32)


class Dial(Level):
    """A frame of value v points at 30 v degrees, and so does the text "v"."""

    reads_text = True

    def embed(self, clips):
        return self._pointing(super().embed(clips)[:, -1])

    def embed_text(self, texts):
        return self._pointing(torch.tensor([float(text) for text in texts]))

    def _pointing(self, values):
        angles = torch.deg2rad(30 * values)
        return torch.stack([angles.cos(), angles.sin()], dim=1)


def video(*levels):
    return np.uint8(levels)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)
