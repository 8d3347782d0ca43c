"""Changes of colour and of light."""

import itertools
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from rewardwrap.context.base import Change, Walk
from rewardwrap.context.viewpoint import rotation
from rewardwrap.simulators.scenes import Stage

_CORNERS = np.array(list(itertools.product((0.0, 1.0), repeat=3)))[:, ::-1]  # Red runs fastest.


def tints(random: np.random.Generator, colors: np.ndarray, strength: float) -> Walk:
    """Returns a walk of offsets for RGB `colors`: up to `strength`, and staying within [0, 1]."""
    low, high = np.maximum(-strength, -colors), np.minimum(strength, 1 - colors)
    return Walk(random, low, high, 0.03 * strength)


class Colors(Change):
    """Tints each MuJoCo material, and each object that has no material.

    On other frames, it tints the corners of the RGB cube and interpolates the colours between them.
    """

    def reset(self, random: np.random.Generator, model: Any) -> None:
        colors = _CORNERS if model is None else self._index(model)
        self.tints = tints(random, colors.clip(0, 1), self.strength)

    def stage(self, stage: Stage) -> None:
        for geom in stage.geoms:
            if (rows := self._rows.get(geom.objtype)) is not None and geom.objid >= 0:
                geom.rgba[:3] = (geom.rgba[:3] + self.tints.value[rows[geom.objid]]).clip(0, 1)

    def retouch(self, frame: np.ndarray) -> np.ndarray:
        table = ImageFilter.Color3DLUT(2, (_CORNERS + self.tints.value).ravel().tolist())
        return np.array(Image.fromarray(frame).filter(table))

    def _index(self, model: Any) -> np.ndarray:
        """Returns the model's colours, and records the row of each object's colour."""
        import mujoco

        colors, self._rows = model.mat_rgba, {}
        for kind in ("geom", "site", "tendon", "skin", "flex"):
            materials = getattr(model, f"{kind}_matid")
            object_rows = len(colors) + np.arange(len(materials))
            code = int(getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"))
            self._rows[code] = np.where(materials < 0, object_rows, materials)
            colors = np.vstack([colors, getattr(model, f"{kind}_rgba")])
        return colors[:, :3].astype(float)


class Lighting(Change):
    """Scales each MuJoCo light by up to 2 ** (±4 * strength), tints it and rotates it."""

    def reset(self, random: np.random.Generator, model: Any) -> None:
        reach = np.full((model.nlight + 1, 7), self.strength)  # The camera has a light too.
        self.lights = Walk(random, -reach, reach, 0.03 * self.strength)

    def stage(self, stage: Stage) -> None:
        for light, values in zip(stage.lights, self.lights.value, strict=False):
            level, tint, turn = np.split(values, [1, 4])
            for part in (light.ambient, light.diffuse, light.specular):
                part *= 2 ** (4 * level + 2 * tint)
            light.dir[:] = rotation(turn * np.pi / 4) @ light.dir
