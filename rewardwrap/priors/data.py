"""Episodes of actions, from recordings, .npz files and Minari datasets."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardwrap.extras import require
from rewardwrap.media.files import check_version, existing, naming
from rewardwrap.media.images import as_frame, resize
from rewardwrap.media.recordings import VERSION, Recording
from rewardwrap.priors.conditions import FRAMES, Layout, join, span
from rewardwrap.wrappers.actions import bounds_of
from rewardwrap.wrappers.observations import leaves

_BOUNDS = "action_bounds"
_ENDS = ("terminals", "timeouts", "terminations", "truncations", "terminated", "truncated", "dones")


@dataclass
class Episode:
    """T steps. `arrays` has "observations/KEY" and "frames". Their row t comes before action t."""

    name: str
    actions: np.ndarray
    arrays: dict[str, np.ndarray]
    bounds: list[list[float]] | None

    @property
    def observations(self) -> dict[str, np.ndarray]:
        return {k.removeprefix("observations/"): v for k, v in self.arrays.items() if k != FRAMES}

    def check_actions(self, layout: Layout) -> None:
        if (width := self.actions.shape[1]) != len(layout.low):
            found = f"of {width} numbers, not {len(layout.low)}"
        elif self.bounds and layout.bounds and not np.allclose(self.bounds, layout.bounds):
            found = f"{span(self.bounds)}, not {span(layout.bounds)}"
        else:
            return
        raise ValueError(
            f"{self.name} has actions {found}. A prior takes the episodes of one env, all with "
            "the same action_scale."
        )

    def states(self, layout: Layout) -> np.ndarray:
        """float32 (T, width)."""
        observations = self.observations
        layout.check_observation({key: rows[0] for key, rows in observations.items()}, self.name)
        states = join(self.actions[:, :0], *(observations[key] for key in layout.state))
        if not np.isfinite(states).all():
            raise ValueError(f"{self.name} has observations that are not finite. Leave it out.")
        return states

    def images(self, layout: Layout) -> Iterator[np.ndarray]:
        if layout.image_from not in self.arrays:
            raise ValueError(f"{self.name} has no {layout.image_from!r}, which this prior reads.")
        return (resize(as_frame(image), layout.size) for image in self.arrays[layout.image_from])


def episodes(source: Any, frames: bool = True) -> Iterator[Episode]:
    """Yields the episodes of a source one at a time. With `frames` False, files skip theirs."""
    if isinstance(source, str | os.PathLike):
        yield from _at_path(source, frames)
    elif hasattr(source, "iterate_episodes"):
        bounds = bounds_of(source.action_space)
        for each in source.iterate_episodes():
            yield from episodes({**_arrays(each), _BOUNDS: bounds})
    elif isinstance(source, Mapping):
        yield from _split("An episode", source)
    elif hasattr(source, "actions"):
        yield from episodes(_arrays(source))
    elif isinstance(source, Iterable) and not isinstance(source, np.ndarray):
        for part in source:
            yield from episodes(part, frames)
    else:
        raise TypeError(
            f"Episodes are files, recordings or dicts, got {type(source).__name__}. Give an array "
            'as {"actions": array}.'
        )


def _arrays(episode: Any) -> dict[str, Any]:
    names = ("actions", "observations", *[FRAMES, _BOUNDS] * isinstance(episode, Recording))
    return {name: getattr(episode, name) for name in names}


def _at_path(source: Any, frames: bool) -> Iterator[Episode]:
    is_id = re.fullmatch(r"[\w/-]+-v\d+", os.fspath(source)) and not os.path.exists(source)
    if is_id:
        yield from episodes(require("minari", "priors").load_dataset(os.fspath(source)))
        return
    path = existing(source)
    for folder in (path, path / "data"):
        if folder.name == "data" and (folder / "metadata.json").is_file():
            yield from episodes(require("minari", "priors").MinariDataset(folder))
            return
    files = sorted(path.rglob("[!.]*.npz")) if path.is_dir() else [path]
    if not files or files[0].suffix != ".npz":
        raise ValueError(
            f"{path} holds no actions. A prior needs .npz episodes, as `rewardwrap record` writes, "
            "or a Minari dataset."
        )
    for file in files:
        with naming(file), np.load(file) as stored:
            wanted = ["actions", "observations", "format_version", _BOUNDS, *_ENDS]
            wanted += [FRAMES] * frames
            arrays = {key: stored[key] for key in stored if key.partition("/")[0] in wanted}
        check_version(file, int(arrays.pop("format_version", 0)), VERSION)
        yield from _split(str(file), arrays)


def _split(name: str, given: Mapping[str, Any]) -> Iterator[Episode]:
    """Yields one episode, or several if flags such as "terminals" mark their last steps."""
    if "actions" not in given:
        raise ValueError(f'{name} has no "actions". They are an array with a row for each step.')
    actions = np.asarray(given["actions"])
    if actions.dtype.kind != "f" or not actions.ndim or not actions.size:
        raise ValueError(
            f"A flow needs continuous actions, but {name} has {actions.dtype} {actions.shape}. "
            'For discrete ones, use the action_prior "ez_greedy", "hold" or "chunk".'
        )
    if not np.isfinite(actions).all():
        raise ValueError(f"{name} has actions that are not finite. Leave it out.")
    count, bounds = len(actions), _bounds(name, given.get(_BOUNDS), actions[0].size)
    arrays = {k: np.asarray(v) for k, v in given.items() if k.startswith(("observations/", FRAMES))}
    if given.get("observations") is not None:
        arrays |= {f"observations/{k}": v for k, v in leaves(given["observations"]).items()}
    for key, array in arrays.items():
        if array.shape[:1] not in ((count,), (count + 1,)):
            raise ValueError(f"{name} has {count} actions, but its {key} has shape {array.shape}.")
    flags = [np.ravel(given[key]) for key in _ENDS if np.size(given.get(key, ())) == count]
    ends = np.flatnonzero(np.any([np.arange(count) == count - 1, *flags], axis=0)) + 1
    for start, end in zip([0, *ends], ends, strict=False):
        rows = {key: array[start:end] for key, array in arrays.items()}
        yield Episode(name, join(actions[start:end]), rows, bounds)


def _bounds(name: str, given: Any, width: int) -> list[list[float]] | None:
    if given is None:
        return None
    pair = np.asarray(given, float)
    fits = pair.shape[:1] == (2,) and pair[0].size in (1, width)
    if not fits or not np.isfinite(pair).all() or (pair[0] > pair[1]).any():
        raise ValueError(
            f'The "{_BOUNDS}" of {name} must be a finite low and high, each one number or '
            f"{width}, got {given!r}."
        )
    return np.broadcast_to(pair.reshape(2, -1), (2, width)).tolist()
