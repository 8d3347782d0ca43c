"""What the engine asks of a reward, and what it hands one."""

import concurrent.futures
import inspect
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rewardwrap.checks import SizeLike, finite, flag, frame_size, whole
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import View
from rewardwrap.media.statistics import Statistics
from rewardwrap.wrappers.capture import Needs, Sample

State = dict[str, np.ndarray]

NEVER = 2**40
"""The `every` of a reward that is due only when the episode ends."""

_NOT_SETTINGS = {
    *("self", "options", "name", "weight", "every", "start_step", "standardise", "size"),
    *("device", "precision", "batch_size", "url", "timeout", "retries"),
}
"""Arguments that leave a reward's scores as they are, or that `Reward.settings` finds itself."""


@dataclass(eq=False)
class Episode:
    """One reward's view of one episode of one env.

    Attributes:
        first: The moment before the reward's first step, normally the reset. It is never paid.
        seed: For rewards that sample. It follows from the seed that the env was reset with.
        memory: The reward's own, for whatever it carries from one window to the next.
        deferred: The windows that wait for `Window.settle`.
    """

    first: Sample
    seed: int
    memory: dict[str, Any] = field(default_factory=dict)
    deferred: list["Window"] = field(default_factory=list)


@dataclass(eq=False)
class Window:
    """The steps of one episode that are scored together: new steps, or one clip.

    Attributes:
        terminated, truncated: The end flags of its last step.
        extras: Where the reward puts values for the info keys that it declares.
        covers: How many scores its values add up to, if not one each. A reward that holds its
            score back sets 0, so that standardising does not shift the zeros that it returns.
        values: What the reward returned for it.
        credited: Whether the engine has taken those values.
    """

    episode: Episode
    samples: list[Sample]
    terminated: bool = False
    truncated: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    covers: int | None = None
    values: list[float] = field(default_factory=list)
    credited: bool = False

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated

    @property
    def frames(self) -> list[Any]:
        """uint8 (H, W, 3) arrays. They are shared, so do not write to them."""
        return [sample.frame for sample in self.samples]

    @property
    def actions(self) -> list[Any]:
        """The executed actions that led to the frames."""
        return [sample.action for sample in self.samples]

    def defer(self) -> np.ndarray:
        """Stands in for step values that only the episode's end will tell. Frees the frames."""
        zeros, self.samples, self.covers = np.zeros(len(self.samples)), [], 0
        self.episode.deferred.append(self)
        return zeros

    def settle(self, values: np.ndarray) -> np.ndarray:
        """Shares out a value for each step of the episode, and returns this last window's.

        What belongs to steps that a trainer has flushed already goes to the last step.
        """
        own, self.covers = values[-len(self.samples) :].copy(), len(self.samples)
        for window in self.episode.deferred:
            theirs, values = np.split(values, [len(window.values)])
            if window.credited:
                own[-1] += theirs.sum()
                self.covers += len(theirs)
            else:
                window.values, window.covers = theirs.tolist(), None
        self.episode.deferred.clear()
        return own


class Reward:
    """One term of a learned reward. A subclass declares its needs and implements `score`.

    Args:
        name: Names the term in `info`, errors and saved state. Defaults to its type.
        weight: Multiplies its scores.
        every: Steps between model calls.
        start_step: The first agent step that is scored, counted over all envs and episodes.
        size: Of its frames: a side or (height, width).
        camera: A MuJoCo camera of its own.
        sees_context: Whether it sees the visual changes that the policy sees.
        standardise: Pay (score - mean) / std: a file from `fit_statistics`, or a dict of the two.

    Attributes:
        steps: Agent steps taken so far by the training envs that pay this reward.
        mode: "scheduled" follows `start_step`; "on" and "off" override it.
        frozen: A frozen reward pays but does not learn.
    """

    kind: ClassVar[str] = "reward"
    extras: tuple[str, ...] = ()
    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Notes the arguments, so that no subclass has to list its own for `settings`."""
        reward = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(reward, *args, **kwargs)
        given = {**_defaults(cls), **bound.arguments, **kwargs}
        reward._arguments = {k: _described(v) for k, v in given.items() if k not in _NOT_SETTINGS}
        return reward

    def __init__(
        self,
        *,
        name: str | None = None,
        weight: float = 1.0,
        every: int = 1,
        start_step: int = 0,
        size: SizeLike | None = None,
        camera: int | str | None = None,
        sees_context: bool = False,
        standardise: PathLike | Mapping[str, Any] | Statistics | None = None,
    ) -> None:
        self.name = self.kind if name is None else name
        if not isinstance(self.name, str) or not re.fullmatch(r"[^/]+", self.name):
            raise ValueError(f"A reward's name must be text without '/', got {name!r}.")
        self.weight = finite("weight", weight)
        self.start_step = whole("start_step", start_step, minimum=0)
        shape = None if size is None else frame_size("size", size)
        view = View(shape, camera, sees_context=flag("sees_context", sees_context))
        self.needs = Needs(view, whole("every", every))
        self.statistics = None if standardise is None else _statistics(standardise)
        if self.statistics is not None and "raw" not in self.extras:
            self.extras = (*self.extras, "raw")
        self.steps = 0
        self.mode: Literal["scheduled", "on", "off"] = "scheduled"
        self.frozen = False
        self.last_job: concurrent.futures.Future[Any] | None = None

    @property
    def view(self) -> View:
        """The picture this reward looks at. Read its demos and goals with the same one."""
        return self.needs.view or View()

    @property
    def settings(self) -> dict[str, Any]:
        """All that its scores depend on, as JSON values."""
        every = None if self.needs.frames is None else self.needs.every
        size = _described(self.view.size)
        return {"type": self.kind, **self._arguments, "size": size, "every": every}

    def declare(self, **needs: Any) -> None:
        """Sets fields of `Needs`. For constructors."""
        self.needs = replace(self.needs, **needs)

    def score(self, windows: list[Window], learn: bool) -> Any:
        """Scores the windows of all envs that are due, and learns from them if `learn`.

        Returns:
            A flat array: one value for each sample of each window in order or, for a clip
            reward, one for each window.
        """
        raise NotImplementedError

    def state(self, weights_only: bool = False) -> State:
        """All that has been learned or, with `weights_only`, just what scoring needs."""
        return {}

    def load_state(self, state: State) -> None:
        """Takes over either kind of `state`. If it does not fit, raises before changing a thing."""

    def is_active(self, step: int) -> bool:
        return self.mode == "on" or (self.mode == "scheduled" and step >= self.start_step)

    def wait(self) -> None:
        """Returns once no background thread is using this reward."""
        if self.last_job is not None:
            concurrent.futures.wait([self.last_job])

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Gymnasium copies an env's arguments once for each wrapper around it.

    def __getstate__(self) -> dict[str, Any]:
        self.wait()
        return {**vars(self), "last_job": None}


def _statistics(given: Any) -> Statistics:
    if isinstance(given, str | os.PathLike):
        return Statistics.load(given)
    if isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        return Statistics(**given)
    if isinstance(given, Statistics):
        return given
    raise ValueError(
        'standardise must be a file from rw.fit_statistics or {"mean": m, "std": s}, '
        f"got {given!r}."
    )


def _defaults(cls: type) -> dict[str, Any]:
    signatures = (inspect.signature(base.__init__) for base in cls.__mro__[-2::-1])  # type: ignore[misc]
    parameters = (parameter for s in signatures for parameter in s.parameters.values())
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _described(value: Any) -> Any:
    """`value` as JSON would hold it. An array is known by its checksum, an object by its name."""
    if isinstance(value, Mapping):
        return {str(key): _described(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_described(part) for part in value]
    if isinstance(value, np.ndarray):
        return f"array {value.shape} {zlib.crc32(np.ascontiguousarray(value).data):08x}"
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)
