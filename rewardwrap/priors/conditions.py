"""The per-env half of a flow prior: it gathers what the next action is conditioned on."""

import copy
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.media.images import View, as_frame, resize
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.actions import ActionChunk, is_bounded
from rewardwrap.wrappers.base import Dice, Env, Info, Step, Wrapper
from rewardwrap.wrappers.frames import Frames, frames_of
from rewardwrap.wrappers.observations import appended, appended_space, leaves

CONDITION = "rewardwrap/condition"
"""The info key under which a condition travels. The shell takes it out again."""

FRAMES = "frames"
"""The source of an image that is rendered, and not found in the observation."""

_UNIT = 1.25  # The largest action in data that was scaled to [-1, 1], and then had noise added.


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a flow reads and gives. It holds JSON values only, so it can cross to a worker.

    A condition is one float32 vector: the past actions, oldest first, the state, and the image.

    Attributes:
        low, high: For each number in an action, the range that holds most of the data.
        bounds: The low and high of the space that the actions were taken in, if the data say.
        chunk: Actions that one latent decodes to.
        history: Past actions in the condition.
        starts: Histories from the data, one of which each episode begins with.
        state: The widths of the observation's entries that it reads. A bare array's key is "".
        image: (height, width), if there is an image.
        image_from: "frames", or "observations/" and a key.
    """

    low: list[float]
    high: list[float]
    bounds: list[list[float]] | None = None
    chunk: int = 1
    history: int = 0
    starts: list[list[float]] = field(default_factory=lambda: [[]])
    state: dict[str, int] = field(default_factory=dict)
    image: list[int] | None = None
    image_from: str = FRAMES

    @property
    def width(self) -> int:
        """Of a condition."""
        pixels = 3 * math.prod(self.image or [0])
        return self.history * len(self.low) + sum(self.state.values()) + pixels

    @property
    def size(self) -> Any:
        return self.image and tuple(self.image)

    def check_actions(self, space: Any) -> None:
        is_continuous = isinstance(space, gym.spaces.Box) and space.dtype.kind == "f"
        if not is_continuous or space.low.size != len(self.low):
            raise ValueError(
                f"This prior was fitted on continuous actions of {len(self.low)} numbers, but the "
                f"env takes {space}. Fit one on this env's episodes."
            )
        box = np.array([space.low.ravel(), space.high.ravel()], float)
        if self.bounds is None:
            self._check_range(box, space)
        elif not np.allclose(self.bounds, box):
            wants_scale, has_scale = (np.allclose(b, [[-1], [1]]) for b in (self.bounds, box))
            fix = f"Pass action_scale={wants_scale}, or fit" if wants_scale or has_scale else "Fit"
            raise ValueError(
                f"This prior was fitted on actions {span(self.bounds)}, but the env takes {space}. "
                f"{fix} one on this env's episodes."
            )

    def _check_range(self, box: np.ndarray, space: Any) -> None:
        """Without bounds, actions that overflow are a mistake, and small ones only may be."""
        (low, high), seen = box, [self.low, self.high]
        slack = (high - low) / 4  # Scripts often add noise, and leave the clipping to the env.
        problem = f"This prior's actions run {span(seen)}, but the env takes {space}."
        if (self.low < low - slack).any() or (self.high > high + slack).any():
            raise ValueError(f"{problem} Use the action_scale that the data was recorded with.")
        if is_bounded(space) and np.abs(seen).max() <= _UNIT < np.abs(box).max():
            warnings.warn(
                f"{problem} If the data was scaled to [-1, 1], pass action_scale=True. If not, "
                'say so by fitting on episodes that have "action_bounds".',
                stacklevel=2,
            )

    def check_observation(self, found: Mapping[str, np.ndarray], holder: str) -> None:
        widths = {key: value.size for key, value in found.items()}
        image_key = self.image_from.removeprefix("observations/")
        lacks_image = self.image_from != FRAMES and image_key not in found
        if lacks_image or any(widths.get(key) != width for key, width in self.state.items()):
            wanted = self.state | ({image_key: "an image"} if self.image_from != FRAMES else {})
            raise ValueError(
                f"This prior was fitted on observations with the sizes {wanted}, but {holder} has "
                f"{widths} ('' is a bare array). Fit one on this env's episodes."
            )


def span(bounds: Any) -> str:
    """A low and a high, for a message."""
    low, high = np.round(bounds, 2)
    return f"from {low} to {high}"


def join(*parts: np.ndarray) -> np.ndarray:
    """Conditions (B, width) from the past actions, states and images, each (B, ...)."""
    return np.concatenate([part.reshape(len(part), -1) for part in parts], 1, dtype=np.float32)


class PriorInput(Wrapper):
    """Marks the observation that a prior reads: the env's own, before any pixels or stacking."""

    latest: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.latest, info = self.env.reset(seed=seed, options=options)
        return self.latest, info

    def step(self, action: Any) -> Any:
        self.latest, *rest = self.env.step(action)
        return self.latest, *rest


class Conditions(Wrapper):
    """Adds the next step's condition to each reset's and step's info. It goes around `prepared`.

    Args:
        layout: The fields of a `Layout`.
        observe: Add the past actions to the observation.
    """

    def __init__(self, env: Env, layout: dict[str, Any], observe: bool = False) -> None:
        self.layout = Layout(**layout)
        if self.layout.image and self.layout.image_from == FRAMES:
            env = env if frames_of(env) else Frames(env)
            frames: Any = frames_of(env)
            self._view = View(self.layout.size, sees_context=False)
            frames.reserve(self._view)
            self._frames: Frames = frames
        super().__init__(env, layout=layout, observe=observe)
        self._input = next(layer for layer in layers(env) if isinstance(layer, PriorInput))
        self._dice = Dice("flow")
        self._past = np.zeros((self.layout.history, len(self.layout.low)), np.float32)
        self._observe = observe and self.layout.history > 0
        space: Any = env.action_space
        self._bounds = [bound.ravel()[: len(self.layout.low)] for bound in (space.low, space.high)]
        if self._observe:
            low, high = (np.tile(bound, self.layout.history) for bound in self._bounds)
            self.observation_space = appended_space(env.observation_space, low, high)
        if self.layout.image or "desired_goal" in self.layout.state:
            self.refuse_relabelling("the action that a latent stands for depends on the goal")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        start = self.layout.starts[self._dice.reset(seed).integers(len(self.layout.starts))]
        self._past[:] = np.reshape(start, self._past.shape).clip(*self._bounds)
        return self._told(*self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> Step:
        executed = np.array(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.layout.history:
            ran = executed.reshape(self.layout.chunk, -1)[: info.get("chunk_steps")]
            self._past[:] = np.concatenate([self._past, ran])[-self.layout.history :]
        observation, info = self._told(observation, {**info, "executed_action": executed})
        return observation, float(reward), terminated, truncated, info

    def _told(self, observation: Any, info: Info) -> tuple[Any, Info]:
        layout = self.layout
        reads = layout.state or layout.image_from != FRAMES
        found = leaves(self._input.latest) if reads else {}
        parts = [self._past, *(found[key] for key in layout.state)]
        if layout.image_from != FRAMES:
            image = found[layout.image_from.removeprefix("observations/")]
            parts.append(resize(as_frame(image), layout.size))
        elif layout.image:
            parts.append(self._frames.frame(self._view))
        if self._observe:
            observation = appended(self.env.observation_space, observation, self._past.ravel())
        return observation, {**info, CONDITION: join(*(part[None] for part in parts))[0]}


def prepared(env: Env, layout: Layout) -> Env:
    """Checks that a flow fits `env`, and adds the wrappers that go beneath pixels and stacks."""
    layout.check_actions(env.action_space)
    if layout.state or layout.image_from != FRAMES:
        layout.check_observation(leaves(copy.deepcopy(env.observation_space).sample()), "the env")
    return PriorInput(ActionChunk(env, steps=layout.chunk) if layout.chunk > 1 else env)
