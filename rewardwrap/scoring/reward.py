"""What the engine asks of a reward, and what it hands one."""

import concurrent.futures
import re
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rewardwrap.checks import SizeLike, finite, flag, frame_size, whole
from rewardwrap.media.images import View
from rewardwrap.wrappers.capture import Needs, Sample

State = dict[str, np.ndarray]


@dataclass(eq=False)
class Episode:
    """One reward's view of one episode of one env.

    Attributes:
        first: The moment before the reward's first step, normally the reset. It is never paid.
        seed: For rewards that sample. It follows from the seed that the env was reset with.
        memory: The reward's own, for whatever it carries from one window to the next.
    """

    first: Sample
    seed: int
    memory: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Window:
    """The steps of one episode that are scored together: new steps, or one clip.

    Attributes:
        terminated, truncated: The end flags of its last step.
        extras: Where the reward puts values for the info keys that it declares.
        covers: How many scores its values add up to, if not one each. A reward that holds its
            score back sets 0, so that standardising does not shift the zeros that it returns.
    """

    episode: Episode
    samples: list[Sample]
    terminated: bool = False
    truncated: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    covers: int | None = None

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

    Attributes:
        steps: Agent steps taken so far by the training envs that pay this reward.
        mode: "scheduled" follows `start_step`; "on" and "off" override it.
        frozen: A frozen reward pays but does not learn.
    """

    kind: ClassVar[str] = "reward"
    extras: ClassVar[tuple[str, ...]] = ()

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
    ) -> None:
        self.name = self.kind if name is None else name
        if not isinstance(self.name, str) or not re.fullmatch(r"[^/]+", self.name):
            raise ValueError(f"A reward's name must be text without '/', got {name!r}.")
        self.weight = finite("weight", weight)
        self.start_step = whole("start_step", start_step, minimum=0)
        shape = None if size is None else frame_size("size", size)
        view = View(shape, camera, sees_context=flag("sees_context", sees_context))
        self.needs = Needs(view, whole("every", every))
        self.steps = 0
        self.mode: Literal["scheduled", "on", "off"] = "scheduled"
        self.frozen = False
        self.last_job: concurrent.futures.Future[Any] | None = None

    @property
    def view(self) -> View:
        """The picture this reward looks at. Read its demos and goals with the same one."""
        return self.needs.view or View()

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
