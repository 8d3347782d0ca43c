"""What a visual change is, and the bounded random walk that most are made of."""

from typing import Any

import numpy as np

from rewardwrap.checks import check_bool, check_choice, check_fraction
from rewardwrap.simulators.scenes import Stage

PRESETS = {"easy": 0.1, "medium": 0.2, "hard": 0.3}
"""The strengths of the Distracting Control Suite (arXiv 2101.02722)."""


class Walk:
    """Numbers that start anywhere between `low` and `high`, and wander within those bounds.

    Args:
        kick: The standard deviation of each step's noise.
        top_speed: If given, noise changes the velocity, whose norm along the last axis this caps.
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
    """One way in which the picture varies. A subclass has `reset`, and `stage` or `retouch`.

    Where MuJoCo draws the frames, `stage` is used if the class has it. Otherwise `retouch` is.
    Either may be called any number of times in a step, so neither may draw random numbers.

    Args:
        strength: From 0, which changes nothing, to 1; or "easy", "medium" or "hard".
        drift: Whether it moves on with each agent step. Otherwise it holds for the episode.
    """

    strength = PRESETS["medium"]
    drift = False

    def __init__(self, *, strength: float | str = "medium", drift: bool = False) -> None:
        if isinstance(strength, str):
            strength = PRESETS[check_choice("strength", strength, PRESETS)]
        self.strength = check_fraction("strength", strength)
        self.drift = check_bool("drift", drift)

    def check(self, model: Any) -> None:
        """Raises, when the env is wrapped, if this `MjModel` could not show the change."""

    def reset(self, random: np.random.Generator, model: Any) -> None:
        """Draws an episode's look. `model` is its `MjModel`, or None if `retouch` will be used."""

    def step(self) -> None:
        """Drifts by one agent step. By default, each attribute that is a `Walk` takes a step."""
        for value in vars(self).values():
            if isinstance(value, Walk):
                value.step()

    def stage(self, stage: Stage) -> None:
        """Edits a MuJoCo scene that is about to be drawn."""
        raise NotImplementedError

    def retouch(self, frame: np.ndarray) -> np.ndarray:
        """Returns a changed copy of a uint8 (H, W, 3) frame of any size."""
        raise NotImplementedError
