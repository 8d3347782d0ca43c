"""The inputs that a reward declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from rewardwrap.media.images import View

Info = dict[str, Any]

NEVER = 2**40
"""The `every` of a reward that is due only when the episode ends."""

IF_TERMINATED, ALWAYS = 1, 2
"""Levels of a frame request, where 0 is never. A row renders if level + terminated >= ALWAYS."""


@dataclass(frozen=True)
class Needs:
    """The inputs of one reward. They are plain data, so they can be sent to a worker.

    Attributes:
        view: The size and camera of the reward's frames, or None if it needs no frames.
        every: Steps between model calls.
        frames: For a clip reward, the frames in a clip. None means a score for every step.
        window: For a clip reward, the steps that a clip looks back over, or "episode".
            None means since the last call.
        first_frame: Whether the reward needs the frame before its first step.
        on_request: Whether the reward pays from the env's state, and frames are drawn only when
            `Batch.requests` asks for them. Such a reward is never paid late for `lag`.
        draws_terminations: With `on_request`, whether a step that terminates is always drawn.
        actions: Whether the reward needs the executed actions.
        observation: Whether the reward needs the env's observation, from beneath `pixels=`.
        sensor: A picklable function of the env, which is read after every reset and step.
        info: Keys of each step's info.
        reset_info: Keys of the reset's options, or else of its info or its observation.
        goal_key: The key of the reset's options that may hold a list, with a goal for each env.
        probe: A picklable test of (the reset's info and options, the step's info). It runs in the
            env's process, so that a worker need not send whole infos.
        probe_ends: Whether passing the probe terminates the episode.
        tensors: Whether the reward takes a simulator's tensors as they are, and leaves them
            unchanged. Otherwise it is given NumPy arrays of its own.
    """

    view: View | None = None
    every: int = 1
    frames: int | None = None
    window: int | str | None = None
    first_frame: bool = False
    on_request: bool = False
    draws_terminations: bool = False
    actions: bool = False
    observation: bool = False
    sensor: Callable[[Any], Any] | None = None
    info: tuple[str, ...] = ()
    reset_info: tuple[str, ...] = ()
    goal_key: str | None = None
    probe: Callable[[Info, Info], bool] | None = None
    probe_ends: bool = False
    tensors: bool = False

    def is_sampled(self, step: Any) -> Any:
        """For a clip reward, whether each step is one of ceil(k * every / frames), k = 1, 2, ..."""
        return step * self.frames % self.every < self.frames

    @property
    def first_view(self) -> View | None:
        """The view to render at the reset, if any."""
        is_wanted = self.first_frame or self.window == "episode"
        return self.view if is_wanted and not self.on_request else None


def is_state(shape: tuple[int, ...], dtype: Any) -> bool:
    """Whether an observation array of this shape and dtype is numeric and not an image."""
    is_picture = len(shape) > 2 or (len(shape) == 2 and str(dtype).endswith("uint8"))
    return not is_picture and 0 not in shape and getattr(dtype, "kind", "f") in "biuf"


class NeedsFields(TypedDict, total=False):
    """The keywords of `Reward.declare`."""

    view: View | None
    every: int
    frames: int | None
    window: int | str | None
    first_frame: bool
    on_request: bool
    draws_terminations: bool
    actions: bool
    observation: bool
    sensor: Callable[[Any], Any] | None
    info: tuple[str, ...]
    reset_info: tuple[str, ...]
    goal_key: str | None
    probe: Callable[[Info, Info], bool] | None
    probe_ends: bool
    tensors: bool
