"""The base class of rewards: a model from a batch of steps or clips to scores."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypedDict, Unpack

import numpy as np

from rewardwrap.checks import (
    SizeLike,
    check_bool,
    check_choice,
    check_finite,
    check_int,
    frame_size,
)
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.needs import NEVER, Needs, NeedsFields
from rewardwrap.engine.schedule import Schedule, StatisticsLike, read_statistics
from rewardwrap.engine.settings import describe, settings_of
from rewardwrap.engine.sources import Run
from rewardwrap.engine.windows import Episode, Window, copy_outputs, windows_of
from rewardwrap.media.images import View
from rewardwrap.simulators.quality import QUALITIES, Quality

__all__ = [
    "NEVER",
    "Batch",
    "ClipOptions",
    "Episode",
    "FittedOptions",
    "Reward",
    "RewardOptions",
    "Run",
    "State",
    "Window",
]

State = dict[str, np.ndarray]

COPY_REWARDS = "copy rewards"
"""With this key in its memo, `copy.deepcopy` copies the rewards that it meets."""


class _CommonOptions(TypedDict, total=False):
    name: str | None
    weight: float
    start_step: int
    size: SizeLike | None
    camera: int | str | Sequence[int | str] | None
    quality: Quality | None
    sees_context: bool


class ClipOptions(_CommonOptions, total=False):
    """The options of `Reward`, for a subclass that has its own `every`."""

    standardise: StatisticsLike | None


class FittedOptions(_CommonOptions, total=False):
    """The options of `Reward`, for a subclass that has its own `standardise`."""

    every: int


class RewardOptions(ClipOptions, FittedOptions):
    """The options of `Reward`."""


class Reward:
    """The base class of rewards. An env's learned reward is the weighted sum of such terms.

    A subclass declares its inputs, and implements `score` or, to work on arrays, `score_batch`.

    Example:
        >>> import rewardwrap as rw
        >>> class StepNumber(rw.rewards.Reward):
        ...     def score_batch(self, batch, learn):
        ...         return batch.steps
        >>> env = rw.make("Pendulum-v1", reward=StepNumber(every=2, size=16))
        >>> _ = env.reset(seed=0)
        >>> [env.step([0.0])[1] for _ in range(4)]  # 1 + 2, and then 3 + 4.
        [0.0, 3.0, 0.0, 7.0]

    Args:
        name: The reward's name in `info`, errors and saved state. By default, its type.
        weight: Multiplies the scores.
        every: Steps between model calls.
        start_step: The first agent step that is scored, counted over all envs and episodes.
        size: The size of its frames: a side or (height, width).
        camera: A MuJoCo camera of its own, or several, which it sees side by side.
        quality: MuJoCo's render quality for its frames: "exact", "fast" or "draft". The policy's
            frames do not change. The default is the env's quality, or "draft" for `progress`.
        sees_context: Whether its frames show the `context=` distractions that the policy sees.
        standardise: Pay (score - mean) / std: a file from `fit_statistics`, or a dict of the two.

    Attributes:
        extras: Names of the values that it adds to `info`.
        needs: The reward's inputs. `declare` changes them.
        schedule: When and how the reward is paid. Only the engine acts on it.
        is_turned: Whether the env's camera is upside down, so the frames are rotated upright.
        given_quality: The `quality` argument.
        drawn_quality: The quality of its frames, which is saved with what it has learned. It is
            None if MuJoCo does not draw them, and before the first reset.
    """

    kind: ClassVar[str] = "reward"
    extras: tuple[str, ...] = ()
    is_set_up = False
    is_turned = False
    given_quality: Quality | None = None
    drawn_quality: str | None = None
    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Records the arguments, so that no subclass has to list its own for `settings`."""
        reward = super().__new__(cls)
        reward._arguments = settings_of(cls, args, kwargs)
        return reward

    def __init__(
        self,
        *,
        name: str | None = None,
        weight: float = 1.0,
        every: int = 1,
        start_step: int = 0,
        size: SizeLike | None = None,
        camera: int | str | Sequence[int | str] | None = None,
        quality: Quality | None = None,
        sees_context: bool = False,
        standardise: StatisticsLike | None = None,
    ) -> None:
        self.name = self.kind if name is None else name
        if not isinstance(self.name, str) or not re.fullmatch(r"[^/]+", self.name):
            raise ValueError(f"A reward's name must be text without '/', got {name!r}.")
        self.schedule = Schedule(
            self.name,
            check_finite("weight", weight),
            check_int("start_step", start_step, minimum=0),
            None if standardise is None else read_statistics(standardise),
        )
        shape = None if size is None else frame_size("size", size)
        is_several = isinstance(camera, Sequence) and not isinstance(camera, str)
        cameras: Any = tuple(camera) if is_several else camera  # type: ignore[arg-type]
        if quality is not None:
            check_choice("quality", quality, QUALITIES)
        self.given_quality = quality
        sees_context = check_bool("sees_context", sees_context)
        view = View(shape, cameras, sees_context=sees_context, quality=quality)
        self.needs = Needs(view, check_int("every", every))

    @property
    def weight(self) -> float:
        """Multiplies its scores. It may be changed during a run."""
        return self.schedule.weight

    @weight.setter
    def weight(self, weight: float) -> None:
        """The factor on the reward's scores. It may be changed during a run."""
        self.schedule.weight = check_finite("weight", weight)

    @property
    def view(self) -> View:
        """The size and camera of the reward's frames. Read its demos and goals with this view."""
        return self.needs.view or View()

    @property
    def settings(self) -> dict[str, Any]:
        """All the arguments that the reward's scores depend on, as JSON values."""
        every = None if self.needs.frames is None else self.needs.every
        size = describe(self.view.size)
        return {"type": self.kind, **self._arguments, "size": size, "every": every}

    @property
    def scores_windows(self) -> bool:
        """Whether the reward, or one that it holds, implements `score` and so needs `Episode`s."""
        return type(self).score_batch is Reward.score_batch

    def declare(self, **needs: Unpack[NeedsFields]) -> None:
        """Declares inputs, as fields of `Needs`. A running episode restarts for this reward."""
        self.needs = replace(self.needs, **needs)

    def draw_at(self, quality: str | None) -> None:
        """Has its frames drawn at `quality` from now on, or at the env's if that is None."""
        if self.needs.view is not None:
            self.declare(view=self.needs.view._replace(quality=quality))

    def setup(self, run: Run) -> None:
        """Is called once, after the first reset of the first env that uses the reward.

        It is not called for videos. On a batched simulator, it is called only if the reward has
        `demos`, and the env is then a `demos.matching.Still`.

        Args:
            run: `run(function)` returns `function(env)` for one of the envs. The function must be
                picklable, and must not change the env.
        """

    def set_discount(self, gamma: float) -> None:
        """Receives the agent's discount factor, from the trainer integrations that know it."""

    def score(self, windows: list[Window], learn: bool) -> Any:
        """Scores the windows of all envs that are due, and learns from them if `learn`.

        Returns:
            A flat array: one value for each sample of each window in order or, for a clip
            reward, one for each window.
        """
        raise NotImplementedError

    def score_batch(self, batch: Batch, learn: bool) -> Any:
        """Scores the B items of a batch as an array (B,), and learns from them if `learn`."""
        windows = windows_of(batch)
        scores = self.score(windows, learn)
        copy_outputs(windows, batch)
        return scores

    def for_videos(self) -> "Reward":
        """Returns the reward that scores videos in place of this one. By default, itself."""
        return self

    def state(self, weights_only: bool = False) -> State:
        """Returns all that has been learned or, with `weights_only`, only what scoring needs."""
        return {}

    def load_state(self, state: State) -> None:
        """Loads either kind of `state`. If that does not fit, it must raise before any change."""

    def __repr__(self) -> str:
        every, schedule = self.needs.every, self.schedule
        options = {
            "name": (self.name, self.kind),
            "weight": (schedule.weight, 1),
            "every": (1 if every == NEVER else every, 1),
            "start_step": (schedule.start_step, 0),
        }
        shown = (f"{key}={value!r}" for key, (value, usual) in options.items() if value != usual)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        # Gymnasium copies an env's spec, with the rewards in it, for each wrapper around the env.
        if memo and COPY_REWARDS not in memo:
            return self
        memo[COPY_REWARDS] = memo[id(self)] = twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        self.schedule.wait()
        return vars(self)
