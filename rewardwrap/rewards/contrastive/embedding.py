"""Embeds frames and whole demos, and scores an episode against the demos."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.transfer import upload
from rewardwrap.media.color import to_lab
from rewardwrap.media.files import PathLike
from rewardwrap.networks.imitation import Imitation
from rewardwrap.rewards.fitted import Model, Runner

SCORES = ("cosine", "distance")


class FrameEncoder:
    """A fitted model's frame encoder by itself: frames of `size` to embeddings of `width`."""

    def __init__(self, model: PathLike, device: str, precision: str) -> None:
        self._model = Model.open(model, "contrastive", Imitation)
        self._runner = Runner(Placement(device, precision), 256)
        side, self.width = self._model.sizes["size"], self._model.sizes["embedding"]
        self.size = (side, side)

    def __call__(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        network = self._model.network(self._runner.placement)
        return embed_frames(network, self._runner, frames).cpu().numpy()


def embed_frames(network: Any, runner: Runner, frames: Any) -> Tensor:
    """uint8 (N, H, W, 3) to (N, embedding)."""
    return runner.map(network.embed, frames, prepare=to_lab)


@torch.no_grad()
def embed_videos(network: Any, runner: Runner, videos: Sequence[np.ndarray]) -> Tensor:
    """Returns (N, T, embedding). Shorter videos are padded with their last embedding."""
    steps = np.arange(max(map(len, videos)))
    each = (network.follow(embed_frames(network, runner, video)[None])[0][0] for video in videos)
    return torch.stack([own[np.minimum(steps, len(own) - 1)] for own in each])


def likeness(score: str, seen: Tensor, demos: Tensor, steps: np.ndarray) -> Tensor:
    """For an episode's embeddings (T, embedding) at `steps`, the mean score over the demos."""
    theirs = demos[:, upload(np.minimum(steps, demos.shape[1] - 1), demos.device)]
    if score == "cosine":
        return F.cosine_similarity(seen, theirs, dim=-1).mean(0)
    return -(seen - theirs).norm(dim=-1).mean(0)
