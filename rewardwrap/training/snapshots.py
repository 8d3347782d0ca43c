"""The snapshot file from which an interrupted fit resumes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rewardwrap.media.files import read_arrays, write_arrays
from rewardwrap.training.tensors import as_arrays, optimizer_arrays, restore_optimizer, with_prefix

VERSION = 1


@dataclass
class Progress:
    """The updates made so far, and the lowest validation loss with the weights that gave it."""

    step: int = 0
    loss: float | None = None
    best: dict[str, Tensor] = field(default_factory=dict)

    def consider(self, loss: float, task: nn.Module) -> None:
        if self.loss is None or loss < self.loss:
            self.loss = loss
            self.best = {k: v.to("cpu", copy=True) for k, v in task.state_dict().items()}


def snapshot(
    path: Path,
    identity: dict[str, Any],
    task: nn.Module,
    optimizer: torch.optim.Optimizer,
    progress: Progress,
) -> None:
    arrays = as_arrays(task.state_dict(), "task/") | as_arrays(progress.best, "best/")
    header = {"identity": _plain(identity), "step": progress.step, "loss": progress.loss}
    write_arrays(path, arrays | optimizer_arrays(optimizer), header, VERSION)


def restore(
    path: Path, identity: dict[str, Any], task: nn.Module, optimizer: torch.optim.Optimizer
) -> Progress:
    arrays, header = read_arrays(path, VERSION)
    for key, now in _plain(identity).items():
        if (then := header["identity"].get(key)) != now:
            raise ValueError(
                f"{path.parent} holds an unfinished fit with {key}={then!r}, but this one has "
                f"{now!r}. Resume it with its original settings, choose another folder, or delete "
                "that one."
            )
    task.load_state_dict(with_prefix(arrays, "task/"))
    restore_optimizer(optimizer, arrays)
    return Progress(header["step"], header["loss"], with_prefix(arrays, "best/"))


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))
