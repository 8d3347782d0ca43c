"""Random network distillation (arXiv 1810.12894), with the networks of Diffusion Reward."""

import math
from collections import deque
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from rewardwrap.arrays import to_numpy
from rewardwrap.checks import check_int, check_positive
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.transfer import upload
from rewardwrap.engine.reward import Batch, Reward, RewardOptions, State
from rewardwrap.media.images import resize, unstack
from rewardwrap.networks.mixed import mixed
from rewardwrap.rewards.fitted import Runner
from rewardwrap.training.online import OnlineNetwork, seeded
from rewardwrap.training.tensors import with_gradients

_SIZE, _WIDTH = (64, 64), 512


class Distillation(nn.Module):
    """A frozen random target network, and a predictor that learns to match its output."""

    def __init__(self) -> None:
        super().__init__()
        self.target = _trunk().requires_grad_(False)
        rest = [nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)]
        self.predictor = _trunk().extend(rest)

    def initialise(self, generator: torch.Generator) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.orthogonal_(layer.weight, math.sqrt(2), generator)
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, frames: Tensor) -> Tensor:
        """Returns half the squared prediction error, (B,), for uint8 frames (B, 64, 64, 3)."""
        pixels = frames.movedim(-1, 1) / 255 - 0.5
        return (self.target(pixels).float() - self.predictor(pixels)).square().sum(1) / 2


class Novelty(Reward):
    """An exploration bonus: the error of a predictor that is trained on the frames seen so far.

    The bonus is not normalised. It starts in the tens and falls as the predictor learns.

    Args:
        update_every: The steps between updates of the predictor. With 0, only `train` updates it.
        batch: The frames in each update.
        capacity: Each batch is sampled from this many of the newest frames.
        learning_rate: Adam's learning rate.
        seed: The seed of the initial weights and of the batches.
        device, precision, batch_size: How the model runs, as for `Similarity`.
        **options: The options of `Reward`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> novelty, frames = rw.rewards.Novelty(), np.zeros((2, 64, 64, 3), np.uint8)
        >>> before = novelty(frames)
        >>> novelty.train(frames)
        >>> bool(novelty(frames)[0] < before[0])
        True
    """

    kind = "novelty"

    def __init__(
        self,
        *,
        update_every: int = 100,
        batch: int = 256,
        capacity: int = 10_000,
        learning_rate: float = 1e-4,
        seed: int = 0,
        device: str = "auto",
        precision: str = "fp32",
        batch_size: int = 256,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        if self.view.size not in (None, _SIZE):
            raise ValueError("novelty takes frames of 64 pixels a side. Leave out size=.")
        self.declare(view=self.view._replace(size=_SIZE), tensors=True)
        self._every, self._batch = (
            check_int("update_every", update_every, 0),
            check_int("batch", batch),
        )
        self._rate, self._seed = (
            check_positive("learning_rate", learning_rate),
            check_int("seed", seed, 0),
        )
        self._runner = Runner(Placement(device, precision), batch_size)
        self._kept: deque[np.ndarray] = deque(maxlen=check_int("capacity", capacity))
        self._seen = 0
        self._made: OnlineNetwork | None = None

    def __call__(self, frames: Any) -> np.ndarray:
        """Returns the current bonus, (N,), for a batch of uint8 frames. Nothing is learned.

        The frames may have any size, with channels first or last. Of a frame stack, only the
        newest frame is used.
        """
        self.schedule.wait()
        return self._runner.map(self._online.network, _newest(frames)).cpu().numpy()

    def train(self, frames: Any) -> None:
        """Updates the predictor once on a batch of frames, unless the reward is frozen."""
        self.schedule.wait()
        if not self.schedule.frozen:
            self._update(_newest(frames))

    def score_batch(self, batch: Batch, learn: bool) -> Tensor:
        values = self._runner.map(self._online.network, batch.frames)
        for frame in np.array(to_numpy(batch.frames)) if learn and self._every else ():
            self._kept.append(frame)
            self._seen += 1
            if self._seen % self._every == 0:
                random = np.random.default_rng([self._seed, self._seen])
                self._update(
                    [self._kept[i] for i in random.integers(len(self._kept), size=self._batch)]
                )
        return values

    def state(self, weights_only: bool = False) -> State:
        if self._made is None:
            return {}
        state = self._made.state(weights_only) | {"seen": np.array(self._seen)}
        return state if weights_only else state | {"frames": np.array(self._kept, np.uint8)}

    def load_state(self, state: State) -> None:
        self._made = self._make(state) if state else None
        self._seen = int(state.get("seen", 0))
        self._kept = deque(state.get("frames", ()), self._kept.maxlen)

    @property
    def _online(self) -> OnlineNetwork:
        self._made = self._made or self._make({})
        return self._made

    @with_gradients
    def _make(self, state: State) -> OnlineNetwork:
        network = seeded(Distillation, self._seed, self._runner.device)
        return OnlineNetwork(network, self._rate, state)

    @with_gradients
    def _update(self, frames: list[np.ndarray]) -> None:
        with mixed(*self._runner.placement.resolve()):
            errors = self._online.network(upload(np.array(frames), self._runner.device))
        self._online.descend(2 * errors.mean() / _WIDTH)


def _trunk() -> nn.Sequential:
    layers: list[nn.Module] = []
    for sizes in ((3, 32, 6, 3), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers += [nn.Conv2d(*sizes), nn.LeakyReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, _WIDTH))


def _newest(frames: Any) -> list[np.ndarray]:
    batch = np.asarray(to_numpy(frames))
    if batch.ndim != 4 or not len(batch):
        raise ValueError(f"Expected a batch of frames with four axes, got shape {batch.shape}.")
    return [resize(unstack(image)[-1], _SIZE) for image in batch]
