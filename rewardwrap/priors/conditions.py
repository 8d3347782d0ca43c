"""The per-env part of a flow prior, which collects what the next action is conditioned on."""

import copy
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap import arrays
from rewardwrap.media.images import View, as_frame, resize
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.actions import ActionChunk, is_bounded, no_action
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper, WrapperRng
from rewardwrap.wrappers.frames import Frames, frames_of
from rewardwrap.wrappers.observations import appended, appended_space, by_path, leaves

CONDITION = "rewardwrap/condition"
"""The info key that carries a condition to the flow's wrapper, which removes it."""

FRAMES = "frames"
"""The `image_from` of an image that is rendered, and not taken from the observation."""

_UNIT = 1.25  # Actions up to this size may be scaled to [-1, 1], with some noise added.


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The inputs and outputs of a flow. It holds only JSON values, so it can be sent to a worker.

    A condition is one float32 vector: the past actions, oldest first, the state, and the image.

    Attributes:
        low, high: For each action dimension, the range that holds most of the data.
        bounds: The low and high of the data's action space, if the data states them.
        chunk: The number of actions that one latent decodes to.
        history: The number of past actions in the condition.
        starts: Action histories from the data. Each episode begins with one of them.
        state: The width of each observation entry in the condition. A bare array's key is "".
        image: (height, width), if the condition has an image.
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
        """The length of a condition."""
        pixels = 3 * math.prod(self.image or [0])
        return self.history * len(self.low) + sum(self.state.values()) + pixels

    @property
    def size(self) -> Any:
        return self.image and tuple(self.image)

    @property
    def view(self) -> View | None:
        """The view of the condition's image, if that image is rendered."""
        is_rendered = self.image and self.image_from == FRAMES
        return View(self.size, sees_context=False) if is_rendered else None

    @property
    def reads_observation(self) -> bool:
        return bool(self.state) or self.image_from != FRAMES

    def check_env(self, actions: Any, observations: Any) -> None:
        """Raises if the flow does not fit an env with these spaces."""
        self.check_actions(actions)
        if self.reads_observation:
            self.check_observation(leaves(copy.deepcopy(observations).sample()), "the env")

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
        """For data without bounds: raises if its actions are too large, and warns if too small."""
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
    """Formats a low and a high for an error message."""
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


class ConditionBuilder:
    """Keeps the past actions of N envs, and joins them with observations into conditions.

    Args:
        actions, observations: The spaces of one env.
        observe: Append the past actions to the observation.
    """

    def __init__(
        self, layout: Layout, actions: Any, observations: Any, num_envs: int, observe: bool
    ) -> None:
        self.layout, self._inner_space, width = layout, observations, len(layout.low)
        self._rngs = [WrapperRng("flow") for _ in range(num_envs)]
        self._past = np.zeros((num_envs, layout.history, width), np.float32)
        self._bounds = [bound.ravel()[:width] for bound in (actions.low, actions.high)]
        self._observe = observe and layout.history > 0
        low, high = (np.tile(bound, layout.history) for bound in self._bounds)
        self.observation_space = (
            appended_space(observations, low, high) if self._observe else observations
        )

    def reset(self, row: int, seed: int | None) -> None:
        start = self.layout.starts[self._rngs[row].reset(seed).integers(len(self.layout.starts))]
        self._past[row] = np.reshape(start, self._past.shape[1:]).clip(*self._bounds)

    def push(self, rows: Any, actions: np.ndarray) -> None:
        """Adds the actions that ran in each of `rows`, oldest first."""
        if self.layout.history and len(actions):
            ran = actions.reshape(len(actions), -1, self._past.shape[2])
            self._past[rows] = np.concatenate([self._past[rows], ran], 1)[:, -self.layout.history :]

    def conditions(self, observations: Any, frames: Any) -> np.ndarray:
        """Returns (N, width), from the envs' observations and, if the layout has a view, frames."""
        layout, found = self.layout, by_path(observations)
        parts = [self._past, *(arrays.to_numpy(found[key]) for key in layout.state)]
        if layout.image_from != FRAMES:
            images = arrays.to_numpy(found[layout.image_from.removeprefix("observations/")])
            parts.append(np.stack([resize(as_frame(image), layout.size) for image in images]))
        elif layout.image:
            parts.append(arrays.to_numpy(frames))
        return join(*parts)

    def observed(self, observations: Any, row: Any = slice(None)) -> Any:
        """The observations of all envs, or that of one `row`, as the agent sees them."""
        if not self._observe:
            return observations
        return appended(self._inner_space, observations, join(self._past)[row])


class Conditions(Wrapper):
    """Adds the next step's condition to each reset's and step's info. It goes around `prepared`.

    Args:
        layout: The fields of a `Layout`.
        observe: Add the past actions to the observation.
    """

    changes_observation = True

    def __init__(self, env: Env, layout: dict[str, Any], observe: bool = False) -> None:
        self.layout = Layout(**layout)
        self._view = self.layout.view
        env = Frames(env) if self._view and not frames_of(env) else env
        frames: Any = frames_of(env)
        self._frames = frames
        if self._view:
            frames.reserve(self._view)
        super().__init__(env, layout=layout, observe=observe)
        self._input = next(layer for layer in layers(env) if isinstance(layer, PriorInput))
        spaces = env.action_space, env.observation_space
        self._builder = ConditionBuilder(self.layout, *spaces, 1, observe)
        self.observation_space = self._builder.observation_space
        if self.layout.image or "desired_goal" in self.layout.state:
            self.refuse_relabelling("the action that a latent decodes to depends on the goal")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._builder.reset(0, seed)
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_condition(observation, info, no_action(self.action_space))

    def step(self, action: Any) -> Step:
        executed = np.array(action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        ran = executed.reshape(1, self.layout.chunk, -1)[:, : info.get("chunk_steps")]
        self._builder.push(slice(None), ran)
        observation, info = self._with_condition(observation, info, executed)
        return observation, reward, terminated, truncated, info

    def _with_condition(self, observation: Any, info: Info, executed: Any) -> tuple[Any, Info]:
        self.inner_observation = observation
        inputs = arrays.batch_of_one(self._input.latest) if self.layout.reads_observation else {}
        frames = self._view and self._frames.frame(self._view)[None]
        added = {
            "executed_action": executed,
            CONDITION: self._builder.conditions(inputs, frames)[0],
        }
        return self._builder.observed(observation, 0), {**info, **added}


def prepared(env: Env, layout: Layout) -> Env:
    """Checks that a flow fits `env`, and adds the wrappers that go beneath pixels and stacks."""
    layout.check_env(env.action_space, env.observation_space)
    return PriorInput(ActionChunk(env, steps=layout.chunk) if layout.chunk > 1 else env)
