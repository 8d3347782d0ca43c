"""The base of rewards with a fitted model: loading, frame encoding and stored statistics."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from rewardwrap.encoders.base import Prepare, Runtime
from rewardwrap.encoders.loading import frozen_mixed
from rewardwrap.encoders.placement import Placement
from rewardwrap.engine.reward import FittedOptions, Reward, Window
from rewardwrap.engine.windows import encode_frames
from rewardwrap.media.files import PathLike
from rewardwrap.media.statistics import Statistics
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.networks.mixed import mixed
from rewardwrap.training.models import describe_model, read_weights


class Runner(Runtime):
    """Runs a fitted network in mixed precision, without gradients."""

    @contextmanager
    def running(self) -> Iterator[None]:
        with torch.no_grad(), mixed(*self.placement.resolve()):
            yield

    def map(
        self, function: Callable[..., Tensor], *arrays: Any, prepare: Prepare | None = None
    ) -> Tensor:
        with self.running():
            return super().map(function, *arrays, prepare=prepare)


@dataclass(frozen=True)
class Model:
    """A fitted network on disk. Its weights are loaded on first use, once for each process.

    Attributes:
        header: The file's metadata. The entry "network" holds the arguments of `build`.
        stamp: The file's modification time, which distinguishes two fits at the same path.
    """

    build: Callable[..., nn.Module]
    path: Path
    header: Mapping[str, Any]
    stamp: int
    read: Callable[[Path], Checkpoint] = read_weights

    @classmethod
    def open(cls, folder: PathLike, kind: str, build: Callable[..., nn.Module]) -> Self:
        path, header = describe_model(folder, kind)
        return cls(build, path, header, path.stat().st_mtime_ns)

    @property
    def sizes(self) -> dict[str, Any]:
        return self.header["network"]

    def network(self, placement: Placement) -> Any:
        """Returns the shared, frozen network. Run it with a `Runner` of the same placement."""
        return frozen_mixed(Model.unfrozen, placement, self)

    def unfrozen(self) -> nn.Module:
        """Returns a new, trainable copy of the network, in fp32 on the CPU."""
        if self.path.stat().st_mtime_ns != self.stamp:
            raise ValueError(f"{self.path} has changed since it was opened. Make the env again.")
        return self.read(self.path).into(lambda: self.build(**self.sizes))

    def __hash__(self) -> int:
        return hash((self.path, self.stamp))


class Fitted(Reward):
    """A per-step reward that reads an episode's frames in order, starting with the reset frame.

    Args:
        side: The height and width of the frames that the model takes.
        scoring: The arguments that the stored statistics depend on.
        standardise: True uses the statistics that were stored with the model. False uses none.
    """

    def __init__(
        self,
        model: Model,
        runner: Runner,
        side: int,
        scoring: Mapping[str, Any],
        /,
        *,
        standardise: Any,
        **options: Unpack[FittedOptions],
    ) -> None:
        if isinstance(standardise, bool):
            standardise = _stored(model, scoring) if standardise else None
        super().__init__(standardise=standardise, **options)
        if self.view.size not in (None, (side, side)):
            raise ValueError(f"This model takes frames of {side} pixels a side. Leave out size=.")
        self.model, self.runner = model, runner
        self.declare(view=self.view._replace(size=(side, side)), first_frame=True, tensors=True)

    @property
    def network(self) -> Any:
        return self.model.network(self.runner.placement)

    @property
    def span(self) -> int | None:
        """The number of consecutive frames that a score depends on, or None if it is unbounded."""
        return None

    def score_last(self, clips: Any, steps: np.ndarray) -> Any:
        """Scores the last frame of each clip (B, `span`, H, W, 3), whose step is in `steps`."""
        raise NotImplementedError

    def encoded(
        self,
        windows: list[Window],
        encode: Callable[[Tensor], Tensor],
        prepare: Prepare | None = None,
    ) -> list[Tensor]:
        """Encodes each window's frames. An episode's first window includes the reset frame."""
        return encode_frames(
            windows, lambda frames: self.runner.map(encode, frames, prepare=prepare)
        )


def summary(values: Any, scoring: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the statistics of `values` for a model's header. Constant values have none."""
    scores = np.asarray(values, float)
    if scores.std() <= 1e-6 * np.abs(scores).max():
        return []
    return [asdict(Statistics(float(scores.mean()), float(scores.std()), scores.size, {**scoring}))]


def _stored(model: Model, scoring: Mapping[str, Any]) -> Statistics:
    for fields in model.header.get("statistics", ()):
        if fields["settings"] == scoring:
            return Statistics(**fields)
    raise ValueError(
        f"{model.path} has no statistics for {dict(scoring)}. Pass standardise=False for raw "
        "scores. To standardise them, give that spec to rw.fit_statistics with expert videos, and "
        "pass the file as standardise=."
    )
