"""Observations of any structure, and the wrappers that reshape them: stacking and Lab colour."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rewardwrap import arrays
from rewardwrap.checks import check_choice, check_int
from rewardwrap.media.color import to_lab
from rewardwrap.media.images import channels_last
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper

_APPENDED = "action_state"


def map_leaves(function: Callable[..., Any], space: Any, *values: Any) -> Any:
    """Calls `function(leaf space, *leaf values)` all through Dict and Tuple spaces."""
    if isinstance(space, spaces.Dict):
        return {k: map_leaves(function, s, *(v[k] for v in values)) for k, s in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_leaves(function, *leaf) for leaf in zip(space, *values, strict=True))
    return function(space, *values)


def leaves(observation: Any) -> dict[str, np.ndarray]:
    """Copies of an observation's arrays, by nested keys joined with "/". A bare array's is ""."""
    return {key: np.array(value) for key, value in by_path(observation).items()}


def by_path(observation: Any, path: str = "") -> dict[str, Any]:
    """`leaves` without the copies."""
    if not isinstance(observation, dict | tuple):
        return {path[1:]: observation}
    parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
    return {k: v for key, part in parts for k, v in by_path(part, f"{path}/{key}").items()}


def has_images(space: Any) -> bool:
    """Whether an observation holds a picture: an image, or bytes in two or more dimensions."""

    def is_picture(leaf: Any) -> bool:
        return _is_image(leaf) or (leaf.dtype == np.uint8 and len(leaf.shape) > 1)

    return any(leaves(map_leaves(is_picture, space)).values())


def appended_space(space: Any, low: np.ndarray, high: np.ndarray) -> spaces.Space[Any]:
    """The space of `appended`, for numbers between `low` and `high`."""
    if _is_vector(space):
        low, high = (appended(space, *pair) for pair in ((space.low, low), (space.high, high)))
        return spaces.Box(low, high, dtype=space.dtype)
    parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
    if _APPENDED in parts:
        raise ValueError(f"observe adds the key {_APPENDED!r}, which this observation has already.")
    added = spaces.Box(low.astype(np.float32), high.astype(np.float32))
    return _as_space({**parts, _APPENDED: added})


def appended(space: Any, observation: Any, numbers: np.ndarray) -> Any:
    """Appends `numbers` to a vector observation. Any other gets them as an entry of a dict.

    Both may have a leading axis of envs.
    """
    if _is_vector(space):
        added = arrays.like(observation, numbers.astype(space.dtype))
        return arrays.concatenate([observation, added], -1)
    parts = observation if isinstance(space, spaces.Dict) else {"observation": observation}
    return {**parts, _APPENDED: arrays.like(observation, numbers.astype(np.float32))}


def _is_vector(space: Any) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f"


def _as_space(tree: Any) -> spaces.Space[Any]:
    if isinstance(tree, dict):
        return spaces.Dict([(key, _as_space(part)) for key, part in tree.items()])
    return spaces.Tuple(map(_as_space, tree)) if isinstance(tree, tuple) else tree


def _is_image(space: Any) -> bool:
    """3-D boxes are images, and so are 4-D ones with a leading axis of 1, as composer's are."""
    is_box = isinstance(space, spaces.Box)
    return is_box and (len(space.shape) == 3 or (len(space.shape) == 4 and space.shape[0] == 1))


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """Two equal sides are height and width. Otherwise, the shortest axis has the channels."""
    first, middle, last = shape[-3:]
    if first == middle != last or first != middle == last:
        return first == middle
    return channels_last(shape[-3:]) or last < min(first, middle)


def _channels_first(image: np.ndarray) -> np.ndarray:
    image = image.reshape(image.shape[-3:])
    return image.transpose(2, 0, 1) if _has_channels_last(image.shape) else image


def as_layers(space: Any, batch: Any) -> Any:
    """Reshapes one leaf of N observations so that axis 1 is the one to stack along."""
    if not _is_image(space):
        return batch[:, None]
    images = batch.reshape(len(batch), *space.shape[-3:])
    is_last = _has_channels_last(space.shape)
    return arrays.namespace(images).moveaxis(images, 3, 1) if is_last else images


def stacked_space(space: Any, frames: int) -> spaces.Space[Any]:
    return _as_space(map_leaves(lambda leaf: _History(leaf, frames, zeros=False).space, space))


class _History:
    """The latest values of one leaf of the observation, in a ring."""

    def __init__(self, space: Any, length: int, zeros: bool) -> None:
        if space.shape is None:
            raise ValueError(f"frame_stack cannot stack {space}. Remove it from the observation.")
        self._zeros, self._length, self._newest = zeros, length, 0
        is_image = _is_image(space)
        shape = _channels_first(space.low).shape if is_image else space.shape
        self._turns = is_image and (space.shape != shape or _has_channels_last(shape))
        rows, *rest = shape if is_image else (1, *shape)  # The ring's rows for one value.
        self._ring = np.zeros((length * rows, *rest), space.dtype)
        ends = range(rows, len(self._ring) + 1, rows)
        self._places = [slice(end - rows, end) if is_image else end - 1 for end in ends]
        self._orders = [np.roll(np.arange(len(self._ring)), -end) for end in ends]
        if isinstance(space, spaces.Box):
            low, high = (self._filled(bound) for bound in (space.low, space.high))
            if zeros:
                low, high = np.minimum(low, 0), np.maximum(high, 0)
            self.space: spaces.Space[Any] = spaces.Box(low, high, dtype=space.dtype)
        else:
            self.space = batch_space(space, length)

    def start(self, value: Any) -> np.ndarray:
        if not self._zeros:
            return self._filled(value)
        self._ring[:] = 0
        return self.push(value)

    def push(self, value: Any) -> np.ndarray:
        self._newest = newest = (self._newest + 1) % self._length
        if self._turns:
            value = _channels_first(np.asarray(value))
        self._ring[self._places[newest]] = value
        return self._ring.take(self._orders[newest], 0)

    def _filled(self, value: Any) -> np.ndarray:
        return [self.push(value) for _ in range(self._length)][-1]


class FrameStack(Wrapper):
    """Stacks the last `frames` observations, oldest first, in a new array each step.

    Images are joined on a leading channel axis: three of (84, 84, 3) or (3, 84, 84) give (9, 84,
    84). Any other array gains a leading axis. Dicts and tuples are stacked entry by entry.

    Args:
        env: The env to wrap.
        frames: The number of observations in the stack.
        padding: What fills the stack at a reset: the "first" observation, or "zeros".

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> rw.FrameStack(gym.make("CartPole-v1"), 3).reset(seed=0)[0].shape
        (3, 4)
    """

    changes_observation = True

    def __init__(self, env: Env, frames: int, *, padding: str = "first") -> None:
        frames = check_int("frame_stack", frames)
        super().__init__(env, frames=frames, padding=padding)
        zeros = check_choice("padding", padding, ("first", "zeros")) == "zeros"
        self._inner = env.observation_space
        self._histories = map_leaves(lambda leaf: _History(leaf, frames, zeros), self._inner)
        self.observation_space = _as_space(self._each(lambda history: history.space))
        is_leaf = isinstance(self._histories, _History)
        self._push = self._histories.push if is_leaf else partial(self._each, _History.push)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.inner_observation, info = self.env.reset(seed=seed, options=options)
        return self._each(_History.start, self.inner_observation), info

    def step(self, action: Any) -> Step:
        self.inner_observation, reward, terminated, truncated, info = self.env.step(action)
        return self._push(self.inner_observation), reward, terminated, truncated, info

    def _each(self, method: Callable[..., Any], *values: Any) -> Any:
        return map_leaves(lambda _, *leaf: method(*leaf), self._inner, self._histories, *values)


class Lab(Wrapper):
    """Converts each uint8 RGB image in the observation to Lab colour.

    The result is float32 in [-1, 1], channels first.

    Args:
        env: The env to wrap.

    Raises:
        ValueError: If the observation has no uint8 RGB image.

    Example:
        >>> import rewardwrap as rw
        >>> rw.Lab(rw.make("Pendulum-v1", pixels=64)).observation_space
        Box(-1.0, 1.0, (3, 64, 64), float32)
    """

    changes_observation = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space = lab_space(env.observation_space)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.inner_observation, info = self.env.reset(seed=seed, options=options)
        return self._observation(), info

    def step(self, action: Any) -> Any:
        self.inner_observation, *rest = self.env.step(action)
        return self._observation(), *rest

    def _observation(self) -> Any:
        def convert(space: Any, value: Any) -> Any:
            return lab_leaf(space, np.asarray(value)[None])[0] if _is_rgb(space) else value

        return map_leaves(convert, self.env.observation_space, self.inner_observation)


def lab_space(space: Any) -> spaces.Space[Any]:
    def convert(leaf: Any) -> Any:
        is_rgb = _is_rgb(leaf)
        return (
            spaces.Box(-1.0, 1.0, _channels_first(leaf.low).shape, np.float32) if is_rgb else leaf
        )

    if (converted := _as_space(map_leaves(convert, space))) == space:
        raise ValueError(
            f"lab needs a uint8 RGB image in the observation, got {space}. Add pixels=84."
        )
    return converted


def lab_leaf(space: Any, batch: Any) -> Any:
    """One leaf of N observations, in Lab if it is an RGB image or a stack of them."""
    if not _is_rgb(space):
        return batch
    images, moveaxis = as_layers(space, batch), arrays.namespace(batch).moveaxis
    frames = moveaxis(images.reshape(-1, 3, *images.shape[2:]), 1, -1)
    return moveaxis(to_lab(frames), -1, 1).flatten().reshape(images.shape)


def _is_rgb(space: Any) -> bool:
    return _is_image(space) and space.dtype == np.uint8 and len(_channels_first(space.low)) % 3 == 0
