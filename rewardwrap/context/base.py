"""The base class of visual changes, and the bounded random walk that most of them use."""

from typing import Any

import numpy as np

from rewardwrap.checks import check_bool, check_choice, check_fraction
from rewardwrap.simulators.scenes import Stage

PRESETS = {"easy": 0.1, "medium": 0.2, "hard": 0.3}
"""The strengths of the Distracting Control Suite (arXiv 2101.02722)."""


class Walk:
    """A bounded random walk of an array, which starts uniformly between `low` and `high`.

    Args:
        random: The generator for the start and for the noise.
        low: The lower bounds.
        high: The upper bounds.
        kick: The standard deviation of each step's noise.
        top_speed: If given, the noise changes a velocity instead of the value. The norm of that
            velocity along the last axis is clipped to `top_speed`.

    Attributes:
        value: The current array.
    """

    def __init__(
        self,
        random: np.random.Generator,
        low: Any,
        high: Any,
        kick: Any,
        top_speed: float | None = None,
    ) -> None:
        self.value: np.ndarray = random.uniform(low, high)
        self._random, self._bounds = random, (low, high)
        self._kick, self._top_speed = kick, top_speed
        self._velocity = np.zeros_like(self.value)

    def step(self) -> None:
        move = self._kick * self._random.standard_normal(self.value.shape)
        if self._top_speed is not None:
            move += self._velocity
            speed = np.linalg.norm(move, axis=-1, keepdims=True)
            move *= self._top_speed / np.maximum(speed, self._top_speed)
        moved = np.clip(self.value + move, *self._bounds)
        self.value, self._velocity = moved, moved - self.value


class Change:
    """The base class of visual distractions.

    A subclass implements `reset`, and `stage` or `retouch`. If MuJoCo renders the frames and the
    class has `stage`, that method is used. Otherwise `retouch` is used. Either may be called any
    number of times in a step, so neither may draw random numbers.

    Args:
        strength: From 0, which changes nothing, to 1; or "easy", "medium" or "hard".
        drift: Whether the change moves on each agent step. Otherwise it is fixed for the episode.

    Example:
        >>> import rewardwrap as rw
        >>> class Negative(rw.context.Change):
        ...     def retouch(self, frame):
        ...         return 255 - frame
        >>> env = rw.make("Pendulum-v1", pixels=64, context=Negative())
        >>> int(env.reset(seed=0)[0][0, 0, 0])  # The white background is now black.
        0
    """

    strength = PRESETS["medium"]
    drift = False

    def __init__(self, *, strength: float | str = "medium", drift: bool = False) -> None:
        if isinstance(strength, str):
            strength = PRESETS[check_choice("strength", strength, PRESETS)]
        self.strength = check_fraction("strength", strength)
        self.drift = check_bool("drift", drift)

    def check(self, model: Any) -> None:
        """Raises if this `MjModel` cannot show the change. It is called when the env is wrapped."""

    def reset(self, random: np.random.Generator, model: Any) -> None:
        """Samples the change for a new episode. `model` is None if `retouch` will be used."""

    def step(self) -> None:
        """Drifts by one agent step. By default, each attribute that is a `Walk` takes a step."""
        for value in vars(self).values():
            if isinstance(value, Walk):
                value.step()

    def stage(self, stage: Stage) -> None:
        """Edits a MuJoCo scene just before it is rendered."""
        raise NotImplementedError

    def retouch(self, frame: np.ndarray) -> np.ndarray:
        """Returns a changed copy of a uint8 (H, W, 3) frame of any size."""
        raise NotImplementedError
