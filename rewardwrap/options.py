"""The options that every entry point takes, declared once."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict, TypeVar

from rewardwrap.checks import (
    SizeLike,
    check_bool,
    check_choice,
    check_finite,
    check_int,
    frame_size,
)
from rewardwrap.context import ContextLike
from rewardwrap.media.files import PathLike
from rewardwrap.priors import PriorLike
from rewardwrap.rewards import RewardLike
from rewardwrap.simulators.quality import QUALITIES, Quality
from rewardwrap.simulators.renderers import Camera
from rewardwrap.wrappers.frames import FramesFrom

_PER_ENV = (
    *("action_repeat", "action_scale", "action_prior", "episode_length"),
    *("pixels", "camera", "quality", "context", "frame_stack", "lab"),
)


Function = TypeVar("Function", bound=Callable[..., Any])


class UnseededOptions(TypedDict, total=False):
    """`WrapOptions`, for a function that has a `seed` argument of its own."""

    action_repeat: int
    action_scale: bool
    pixels: SizeLike | None
    frames_from: FramesFrom | None
    camera: Camera
    quality: Quality
    frame_stack: int
    lab: bool
    episode_length: int | None
    context: ContextLike | None
    action_prior: PriorLike | None
    reward: RewardLike | None
    env_weight: float
    lag: int
    training: bool
    watch: PathLike | None


class WrapOptions(UnseededOptions, total=False):
    """The fields of `Options` as keywords, for editors and type checkers."""

    seed: int | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `rw.wrap`, `rw.make`, `rw.make_vec` and the registered ids.

    Example:
        >>> import rewardwrap as rw
        >>> rw.Options(pixels=84).frame_stack
        1
        >>> rw.make("Pendulum-v1", pixels=84, frame_stack=3).observation_space.shape
        (9, 84, 84)

    Attributes:
        action_repeat: Simulator steps per agent step.
        action_scale: Whether actions become float32 in [-1, 1].
        pixels: Makes the rendered frame the observation, channels first, at this size: a side or
            (height, width).
        frames_from: Takes frames from the observation instead of `render()`: a key, a list of
            nested keys or a function.
        camera: A MuJoCo camera's name or number, for the policy and for rewards that name none.
        quality: The quality of MuJoCo's rendering: "exact", "fast" or "draft".
        frame_stack: The number of observations that are stacked.
        lab: Whether RGB images in the observation become normalised Lab colour, float32.
        episode_length: The time limit in agent steps. It replaces the env's own limit.
        context: Visual distractions: a name, a spec, an `rw.context.Change` or a list of them.
        action_prior: A flow's folder, a spec (flow, chunk, hold or ez_greedy) or a flow object.
        reward: A demo's path, a spec, a reward object or a list of them.
        env_weight: The weight of the env's own reward, which is added to the learned reward.
        lag: If above 0, rewards are scored on a background thread, and are paid this many model
            calls late.
        training: False for evaluation: the env returns its own reward, the reward model does not
            learn, and ez-greedy does not explore.
        watch: A folder in which to log each episode, for `rewardwrap report`.
        seed: The seed of the first reset, if that is given none. Env i of a vector env gets seed +
            i.
    """

    action_repeat: int = 1
    action_scale: bool = False
    pixels: SizeLike | None = None
    frames_from: FramesFrom | None = None
    camera: Camera = None
    quality: str = "exact"
    frame_stack: int = 1
    lab: bool = False
    episode_length: int | None = None
    context: ContextLike | None = None
    action_prior: PriorLike | None = None
    reward: RewardLike | None = None
    env_weight: float = 0.0
    lag: int = 0
    training: bool = True
    watch: PathLike | None = None
    seed: int | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        for key in options:
            try:
                check_choice("option", key, [field.name for field in fields(cls)])
            except ValueError as error:
                hint = "Arguments of the env itself go in rw.make's env_kwargs."
                # TorchRL passes some keywords to every env, and recognises Python's wording here.
                problem = f"rewardwrap got an unexpected keyword argument {key!r}."
                raise TypeError(f"{problem} {error} {hint}") from None
        if options.get("watch") is not None and options.get("reward") is None:
            raise ValueError("watch= logs a learned reward. Give it in the same call as reward=.")
        return cls(**options)

    def __post_init__(self) -> None:
        """Checks everything before any wrapper has touched the env."""
        minimums = {"action_repeat": 1, "frame_stack": 1, "episode_length": 1, "lag": 0, "seed": 0}
        for name, minimum in minimums.items():
            if getattr(self, name) is not getattr(Options, name):  # Whole floats become ints.
                object.__setattr__(self, name, check_int(name, getattr(self, name), minimum))
        for name in ("action_scale", "lab", "training"):
            check_bool(name, getattr(self, name))
        if self.pixels is not None:
            frame_size("pixels", self.pixels)
        check_choice("quality", self.quality, QUALITIES)
        check_finite("env_weight", self.env_weight)

    @property
    def picture(self) -> dict[str, Any]:
        """The arguments for `Frames` that differ from their defaults."""
        names = ("frames_from", "camera", "quality", "context")
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(Options, n)}

    @property
    def per_env(self) -> list[str]:
        """The names of the options that are set and that need a wrapper around each env."""
        return [name for name in _PER_ENV if getattr(self, name) != getattr(Options, name)]

    @property
    def payment(self) -> dict[str, Any]:
        """The arguments of `Engine`."""
        return {"env_weight": self.env_weight, "lag": self.lag, "training": self.training}


def lists_options(function: Function) -> Function:
    """Adds the list of options to an entry point's docstring, for `help`."""
    listed = (inspect.getdoc(Options) or "").partition("Attributes:")[2]
    function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{listed}"
    return function
