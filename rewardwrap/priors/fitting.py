"""Fits a flow to episodes by maximum likelihood."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import check_choice, check_int, check_positive
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import as_frame
from rewardwrap.priors.conditions import FRAMES, Layout, join
from rewardwrap.priors.data import Episode, episodes
from rewardwrap.priors.network import KIND, Network
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Task, train
from rewardwrap.training.models import save_model, workspace
from rewardwrap.training.recipes import Recipe, choose

_STARTS = 64
_SAMPLE = 100_000  # Rows from which means and ranges are taken.


@dataclass(frozen=True, kw_only=True)
class PriorSettings(Recipe):
    """The settings of `rw.priors.fit`, beside those of every fit.

    Attributes:
        condition: What the flow is conditioned on: "actions", "state", "image", a list of them, or
            None.
        history: With "actions", the number of past actions.
        chunk: The number of actions that one latent decodes to.
        keys: With "state", the entries of a dict observation. By default, all but images and
            "achieved_goal".
        side: With "image", the length of the image's shorter side.
        noise: Gaussian noise on the actions, in standard deviations of the data. It gives repeated
            values a finite density.
    """

    condition: str | Sequence[str] | None = "actions"
    history: int = 1
    chunk: int = 1
    keys: Sequence[str] | None = None
    side: int = 64
    noise: float = 0.05
    steps: int = 3000
    batch: int = 256
    precision: str = "fp32"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("history", "chunk", "side"):
            object.__setattr__(self, name, check_int(name, getattr(self, name)))
        check_positive("noise", self.noise)
        for name in ("condition", "keys"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        for part in self.condition or ():
            check_choice("condition", part, ["actions", "state", "image"])
        for name, part in {"history": "actions", "keys": "state", "side": "image"}.items():
            if not self.uses(part) and getattr(self, name) != getattr(PriorSettings, name):
                raise ValueError(f'{name} has no effect unless "condition" includes "{part}".')

    def uses(self, part: str) -> bool:
        return part in (self.condition or ())


PRESETS = {
    "small": PriorSettings(network={"transforms": 4, "hidden": 64}),
    "published": PriorSettings(
        network={"transforms": 6, "hidden": 128}, steps=100_000, batch=400, learning_rate=1e-4
    ),
}


class _Likelihood(Task):
    """`rows` holds an action and then a state for each step."""

    def __init__(
        self, layout: Layout, settings: PriorSettings, rows: Episodes, images: Episodes | None
    ) -> None:
        super().__init__()
        self._layout, self._settings, self._rows, self._images = layout, settings, rows, images
        self.network = network = Network(layout, **settings.network)
        sample, width = _sample(rows), len(layout.low)
        mean, std = sample.mean(0), sample.std(0)
        # A constant action dimension stays constant. A constant state dimension is not scaled.
        std = np.where(std > 1e-6, std, np.where(np.arange(len(std)) < width, 1e-6, 1))
        for values, action, condition in (
            (mean, network.mean, network.condition_mean),
            (std, network.std, network.condition_std),
        ):
            action[:] = torch.tensor(np.tile(values[:width], layout.chunk))
            past = np.tile(values[:width], layout.history)
            condition[:] = torch.tensor(np.append(past, values[width:]))

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        now, width = self._layout.history, len(self._layout.low)
        span = now + self._layout.chunk
        drawn, first = self._rows.draw(episodes, self._settings.batch, random, span)
        rows = self._rows.at(drawn, first[:, None] + np.arange(span))
        parts = [rows[:, :now, :width], rows[:, now, width:]]
        if self._images is not None:
            parts.append(self._images.at(drawn, first + now))
        actions, conditions = (
            torch.as_tensor(x, device=self.device)
            for x in (join(rows[:, now:, :width]), join(*parts))
        )
        actions = actions + self._settings.noise * self.network.std * torch.randn_like(actions)
        return -self.network.log_prob(actions, conditions).mean() / actions.shape[1]


def fit(data: Any, out: PathLike, **given: Any) -> Path:
    settings = choose(PRESETS, given)
    data = list(data) if isinstance(data, Iterator) else data  # It is read more than once.
    history = settings.history * settings.uses("actions")

    def usable() -> Iterator[Episode]:
        found = episodes(data, frames=settings.uses("image"))
        return (episode for episode in found if len(episode.actions) >= history + settings.chunk)

    if (first := next(usable(), None)) is None:
        raise ValueError(
            f"No episode has the {history + settings.chunk} steps that history and chunk need. "
            "Give longer episodes, or lower these settings."
        )
    bounds = next((e.bounds for e in episodes(data, frames=False) if e.bounds), None)
    layout = dataclasses.replace(_layout(first, settings, history), bounds=bounds)
    with workspace(out) as work:
        rows = Episodes((_rows(episode, layout) for episode in usable()), work)
        images = Episodes((e.images(layout) for e in usable()), work) if layout.image else None
        layout = _measured(layout, rows, settings.seed)
        checksums = [part.checksum for part in (rows, images) if part is not None]
        task = train(
            lambda: _Likelihood(layout, settings, rows, images),
            len(rows),
            settings,
            work / f"{KIND}.safetensors",
            checksums,
        )
        header = {"layout": dataclasses.asdict(layout), "network": dict(settings.network)}
        return save_model(out, KIND, task.network.state_dict(), header)


def _layout(first: Episode, settings: PriorSettings, history: int) -> Layout:
    """Returns a layout with the sizes of the first episode."""
    pictures = [key for key, a in first.arrays.items() if a.dtype == np.uint8 and a.ndim > 2]
    parts: dict[str, Any] = {"chunk": settings.chunk, "history": history}
    if settings.uses("state"):
        found = first.observations
        usual = [k for k in sorted(found) if f"observations/{k}" not in pictures]
        keys = settings.keys or [key for key in usual if key != "achieved_goal"]
        if not keys:
            raise ValueError(
                f'The condition "state" needs observations, and {first.name} has none.'
            )
        parts["state"] = {check_choice("key", key, found): found[key][0].size for key in keys}
    if settings.uses("image"):
        if FRAMES not in pictures and len(pictures) != 1:
            raise ValueError(
                f'The condition "image" needs uint8 "frames", or one image in the observations, '
                f"but {first.name} has {pictures or 'none'}."
            )
        parts["image_from"] = FRAMES if FRAMES in pictures else pictures[0]
        # MuJoCo would show a different part of the scene in a picture of another shape.
        shape = as_frame(first.arrays[parts["image_from"]][0]).shape[:2]
        parts["image"] = [round(settings.side * side / min(shape)) for side in shape]
    return Layout(low=first.actions[0].tolist(), high=first.actions[0].tolist(), **parts)


def _measured(layout: Layout, rows: Episodes, seed: int) -> Layout:
    """Adds the range of the actions, and the histories that episodes will begin with."""
    width, random = len(layout.low), np.random.default_rng(seed)
    low, high = np.quantile(_sample(rows)[:, :width], [0.02, 0.98], axis=0).tolist()
    count = _STARTS if layout.history else 1
    drawn, first = rows.draw(np.arange(len(rows)), count, random, max(1, layout.history))
    starts = join(rows.at(drawn, first[:, None] + np.arange(layout.history))[..., :width])
    return dataclasses.replace(layout, low=low, high=high, starts=starts.tolist())


def _rows(episode: Episode, layout: Layout) -> np.ndarray:
    episode.check_actions(layout)
    return join(episode.actions, episode.states(layout))


def _sample(rows: Episodes) -> np.ndarray:
    chosen = np.random.default_rng(0).permutation(len(rows.rows))[:_SAMPLE]
    return rows.rows[np.sort(chosen)].astype(float)
