"""The training loop that all fits share. A model uses it by subclassing `Task`."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from rewardwrap.checks import check_choice, check_fraction, check_int, check_positive, replaced
from rewardwrap.encoders.placement import Placement
from rewardwrap.networks.mixed import mixed
from rewardwrap.training.snapshots import Progress, restore, snapshot

_EVALUATIONS = 20
_VALIDATION_BATCHES = 4
_SECONDS_BETWEEN_SNAPSHOTS = 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of every fit. Each kind of model adds its own in a subclass.

    Attributes:
        batch: The number of examples in each of the `steps` updates.
        validation: The fraction of episodes that is held out to choose the best weights. With 0, or
            with one episode, the last weights are kept.
        precision: "bf16" is mixed precision, with the weights in fp32.
    """

    steps: int = 1000
    batch: int = 32
    learning_rate: float = 1e-3
    validation: float = 0.1
    seed: int = 0
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, minimum in {"steps": 1, "batch": 1, "seed": 0}.items():
            object.__setattr__(self, name, check_int(name, getattr(self, name), minimum))
        check_positive("learning_rate", self.learning_rate)
        if check_fraction("validation", self.validation) == 1:
            raise ValueError("validation must be below 1, or nothing is left to fit.")
        check_choice("precision for fitting", self.placement.precision, ["auto", "fp32", "bf16"])

    @property
    def placement(self) -> Placement:
        return Placement(self.device, self.precision)

    def changed(self, given: Mapping[str, Any]) -> Self:
        """A copy with a user's settings, whose names are checked."""
        return replaced(self, given, "setting")


class Task(nn.Module):
    """A model with its loss. To be resumable, it keeps all state in parameters and buffers.

    Attributes:
        max_norm: The gradient's norm is clipped to this.
    """

    max_norm: float = 1.0

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        """Draws a batch from the episodes with these numbers. Validation calls it in eval mode.

        It may also draw from torch's global generator, which the loop seeds and later restores.
        """
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        """The loop sets its learning rate."""
        return torch.optim.Adam(self.parameters(), fused=True)

    def pace(self, step: int, steps: int) -> float:
        """The learning rate's factor at a step: a linear warm-up, then cosine decay."""
        return min(1, (step + 1) / (0.03 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

    def stepped(self, step: int) -> None:
        """Called without gradients after each update. The first is step 1."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


SomeTask = TypeVar("SomeTask", bound=Task)


def train(
    build: Callable[[], SomeTask], episodes: int, settings: Settings, path: Path, data: Any = None
) -> SomeTask:
    """Fits the task that `build` makes. Returns it in eval mode, with its best weights.

    Every random draw follows from the seed and the step, so a resumed fit ends with the same
    weights as an uninterrupted one.

    Args:
        episodes: The number of episodes, which are split between training and validation.
        path: The file for snapshots, whose stem labels the progress bar. If the file exists, the
            fit resumes from it.
        data: JSON values, such as a checksum, that must be unchanged for the fit to resume.
    """
    device, dtype = settings.placement.resolve()
    fitting, held_out = split(episodes, settings.validation, settings.seed)
    identity = {**asdict(settings), "device": None, "precision": None, "data": data}

    def loss(among: np.ndarray, *key: int) -> Tensor:
        with seeded(device, settings.seed, *key) as random, mixed(device, dtype):
            value = task.loss(among, random)
        if not value.isfinite():
            raise ValueError(
                f"The loss of {path.stem} is {value.item()} after {progress.step} steps. "
                'Fit into a new folder with a lower learning_rate, or with precision="fp32".'
            )
        return value

    with torch.inference_mode(False), torch.enable_grad():
        with seeded(device, settings.seed, 0):
            task = build().to(device).train()
        optimizer = task.optimizer()
        progress = restore(path, identity, task, optimizer) if path.exists() else Progress()
        saved = time.monotonic()
        steps = range(progress.step, settings.steps)
        for step in (bar := tqdm(steps, path.stem, settings.steps, initial=progress.step)):
            for group in optimizer.param_groups:
                group["lr"] = settings.learning_rate * task.pace(step, settings.steps)
            optimizer.zero_grad()
            (value := loss(fitting, 1, step)).backward()
            nn.utils.clip_grad_norm_(task.parameters(), task.max_norm)
            optimizer.step()
            progress.step += 1
            due = (settings.steps - progress.step) % math.ceil(settings.steps / _EVALUATIONS) == 0
            with torch.no_grad():
                task.stepped(progress.step)
                if due and len(held_out):
                    task.eval()
                    losses = [loss(held_out, 2, i).item() for i in range(_VALIDATION_BATCHES)]
                    progress.consider(float(np.mean(losses)), task.train())
            bar.set_postfix(loss=value.item(), validation=progress.loss, refresh=False)
            if due or time.monotonic() - saved > _SECONDS_BETWEEN_SNAPSHOTS:
                snapshot(path, identity, task, optimizer, progress)
                saved = time.monotonic()
        task.load_state_dict(progress.best or task.state_dict())
    return task.eval()


def split(episodes: int, validation: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the training episodes and of the validation episodes."""
    order = np.random.default_rng(seed).permutation(episodes)
    count = min(math.ceil(round(validation * episodes, 9)), episodes - 1)
    return np.sort(order[count:]), np.sort(order[:count])


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[np.random.Generator]:
    """Seeds torch within the block, and then restores the caller's random state."""
    random = np.random.default_rng(key)
    seed, gpus = int(random.integers(2**63)), [device] if device.type in ("cuda", "mps") else []
    with torch.random.fork_rng(gpus, device_type=device.type if gpus else "cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            state = torch.Generator(gpu).manual_seed(seed).get_state()
            getattr(torch, gpu.type).set_rng_state(state, gpu)
        yield random
