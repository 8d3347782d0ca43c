"""Changes to the floor, and to what lies on it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardwrap.checks import check_fraction, check_int
from rewardwrap.context.base import Change, Walk
from rewardwrap.context.colors import tints
from rewardwrap.simulators.scenes import Stage

_TILES = np.array(list(itertools.product((-1, 0, 1), repeat=2)))


class _OnFloor(Change):
    def check(self, model: Any) -> None:
        import mujoco

        planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
        if not (planes & (model.geom_rgba[:, 3] > 0)).any():
            raise ValueError(
                f"context={type(self).__name__.lower()!r} needs a floor, and this model shows no "
                'plane. Use "background" instead.'
            )


class Floor(_OnFloor):
    """Removes the MuJoCo floor's texture, and paints the floor. Each channel is 0.25 ± strength.

    Args:
        color: Red, green and blue from 0 to 1, to use in every episode instead.
        **options: `strength` and `drift`, as for `Change`.
    """

    def __init__(self, *, color: Sequence[float] | None = None, **options: Any) -> None:
        super().__init__(**options)
        if color is not None and np.shape(color) != (3,):
            raise ValueError(f"color must be [red, green, blue], from 0 to 1, got {color!r}.")
        self._color = np.array(
            [0.25] * 3 if color is None else [check_fraction("color", c) for c in color]
        )
        self._spread = self.strength if color is None else 0.0

    def reset(self, random: np.random.Generator, model: Any) -> None:
        self.tint = tints(random, self._color, self._spread)

    def stage(self, stage: Stage) -> None:
        for floor in stage.floors:
            floor.rgba[:3] = self._color + self.tint.value
            floor.matid = -1
            if hasattr(floor, "texid"):  # MuJoCo 3 finds the texture through the material.
                floor.texid = -1


class Clutter(_OnFloor):
    """Scatters flat, dark discs on the MuJoCo floor, in a pattern that repeats without end.

    Args:
        count: The number of discs in a square about as wide as the model. By default, 25 *
            strength.
        **options: `strength` and `drift`, as for `Change`.
    """

    def __init__(self, *, count: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.count = (
            max(1, round(25 * self.strength)) if count is None else check_int("count", count)
        )
        if self.count > 50:
            raise ValueError(f"count may be at most 50, which covers the floor, got {count}.")

    def reset(self, random: np.random.Generator, model: Any) -> None:
        self._period = 0.9 * model.stat.extent
        half = np.full((self.count, 2), 0.5)
        self.places = Walk(random, -half, half, 0.01 * self.strength, 0.05 * self.strength)
        self._radii = random.uniform(0.08, 0.15, self.count) * self._period
        self._colors = random.uniform([0, 0, 0, 1], [0.5, 0.5, 0.5, 1], (self.count, 4))

    def stage(self, stage: Stage) -> None:
        import mujoco

        nearest = np.round(stage.subject[:2] / self._period)
        for floor in stage.floors[:1]:
            places = (nearest + _TILES[:, None] + self.places.value) * self._period
            offsets = np.abs((places - floor.pos[:2]) @ floor.mat[:2, :2])
            on_floor = ((offsets <= floor.size[:2]) | (floor.size[:2] <= 0)).all(axis=-1)
            for tile, disc in np.argwhere(on_floor):
                # Unequal heights keep discs that overlap from flickering.
                size = self._radii[disc], 0.001 * self._period * (1 + disc / self.count), 0
                position = *places[tile, disc], floor.pos[2]
                stage.add_geom(mujoco.mjtGeom.mjGEOM_CYLINDER, size, position, self._colors[disc])
