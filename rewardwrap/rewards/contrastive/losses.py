"""BootIfOL's four losses. A batch holds n expert videos, followed by n negatives."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.media.color import to_lab
from rewardwrap.networks.imitation import Imitation
from rewardwrap.networks.mixed import exactly

SHORTEST = 8
_TEMPERATURE, _DROPPED, _NEAR = 0.07, 0.05, 2


def batch(
    experts: Sequence[np.ndarray],
    others: Sequence[np.ndarray],
    count: int,
    frames: int,
    random: np.random.Generator,
) -> Tensor:
    """Samples Lab clips (2 * count, T, H, W, 3), all from the same phase of their videos."""
    videos = [
        side[index]
        for side in (experts, others)
        for index in random.choice(len(side), count, replace=len(side) < count)
    ]
    span, point = min(frames, *map(len, videos)), random.random()
    kept = max(SHORTEST, random.binomial(span, 1 - _DROPPED))
    steps = np.sort(random.choice(span, kept, replace=False))
    clips = (video[int(point * (len(video) - span + 1)) + steps] for video in videos)
    return torch.from_numpy(np.stack([to_lab(clip) for clip in clips]))


def total(
    network: Imitation, lab: Tensor, random: np.random.Generator, sequence_only: bool = False
) -> Tensor:
    """The mean of the four losses. `sequence_only` keeps the sequence and prediction losses."""
    frames = lab.flatten(0, 1)
    with torch.set_grad_enabled(torch.is_grad_enabled() and not sequence_only):
        embedded = network.embed(frames).unflatten(0, lab.shape[:2])
    steps = lab.shape[1]
    with exactly(lab):
        parts = [
            sequence_loss(network.follow(embedded)[0][:, -1]),
            prediction_loss(network, embedded, int(random.integers(5, steps - 2))),
        ]
        if sequence_only:
            return torch.stack(parts).mean()
        now = int(random.integers(steps))
        gaps = np.abs(np.arange(steps) - now)
        near, far = (
            random.choice(np.flatnonzero(m)) for m in ((gaps > 0) & (gaps <= _NEAR), gaps > _NEAR)
        )
        parts.append(frame_loss(embedded, now, near, far))
    rebuilt = network.decoder(embedded.flatten(0, 1)).movedim(1, -1)
    return torch.stack([*parts, F.mse_loss(rebuilt.float(), frames)]).mean()


def sequence_loss(ends: Tensor) -> Tensor:
    """InfoNCE: the positive is the next video of the same class, against the other class."""

    def one_way(own: Tensor, other: Tensor) -> Tensor:
        logits = torch.cat([_logits(own, own.roll(-1, 0)).diag()[:, None], _logits(own, other)], 1)
        return -logits.log_softmax(1)[:, 0].mean()

    experts, others = ends.chunk(2)
    return one_way(experts, others) + one_way(others, experts)


def prediction_loss(network: Imitation, embedded: Tensor, step: int) -> Tensor:
    """InfoNCE for two predicted frames after `step`, against all frames of the same video."""
    guess, carry, losses = embedded[:, : step + 1], None, []
    for ahead in (1, 2):
        outputs, carry = network.follow(guess, carry)
        guess = network.predictor(outputs[:, -1:])
        losses.append(-_logits(guess, embedded)[:, 0].log_softmax(1)[:, step + ahead].mean())
    return torch.stack(losses).mean()


def frame_loss(embedded: Tensor, now: int, near: int, far: int) -> Tensor:
    """Pulls together the L and ab embeddings of a frame, and frames that are close in time."""
    here, close, away = embedded[:, now], embedded[:, near], embedded[:, far]
    margin = F.mse_loss(here, close) + (1 - F.mse_loss(here, away)).relu()
    return pair_loss(*embedded.flatten(0, 1).chunk(2, 1)) + margin + pair_loss(here, close)


def pair_loss(first: Tensor, second: Tensor) -> Tensor:
    """SimCLR's loss: each of the 2N rows must identify its partner among the other 2N - 1."""
    rows = torch.cat([first, second])
    index = torch.arange(len(rows), device=rows.device)
    logits = _logits(rows, rows).masked_fill(index[:, None] == index, -torch.inf)
    return F.cross_entropy(logits, index.roll(len(first)))


def _logits(anchors: Tensor, choices: Tensor) -> Tensor:
    return F.normalize(anchors, dim=-1) @ F.normalize(choices, dim=-1).mT / _TEMPERATURE
