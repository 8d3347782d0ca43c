"""Draws a replica, and tells how each pixel would change with its configuration."""

import gc
import importlib
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewardwrap.checks import Size
from rewardwrap.simulators import gl
from rewardwrap.simulators.quality import limited, set_settings, settings_of
from rewardwrap.simulators.replica import Replica

_NUDGE = 1e-5


class Slopes(NamedTuple):
    """The derivatives (N, 3, D) of the colours of `pixels` (N,), which index the flat picture."""

    pixels: np.ndarray
    slopes: np.ndarray


class Studio:
    """Renders a replica in its own GL context, with several cameras' pictures side by side.

    A shape is a geom or a site. Shapes are numbered with the geoms first.

    Args:
        size: The size of one camera's picture.
    """

    def __init__(self, replica: Replica, cameras: Sequence[int], size: Size) -> None:
        import mujoco

        gl.refuse_fork()
        self.replica, self.cameras, self.size = replica, list(cameras), size
        model = replica.model
        model.vis.global_.offheight, model.vis.global_.offwidth = size
        set_settings(model, limited(settings_of(model), "draft", max(size)))
        self._gl = _context_class()(size[1], size[0])
        self._gl.make_current()
        # A dead renderer deletes the textures of whichever context is current when it is collected.
        gc.collect()
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, model.ngeom + model.nsite + 1000)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._option = mujoco.MjvOption()
        self._option.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._option.flags[mujoco.mjtVisFlag.mjVIS_TENDON] = False
        self._focal = size[0] / 2 / np.tan(np.radians(model.cam_fovy[self.cameras]) / 2)

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def picture(self, configuration: np.ndarray) -> np.ndarray:
        """float32 (H, cameras * W, 3), from 0 to 255."""
        self.replica.pose(configuration)
        return np.hstack([self._draw(camera, None) for camera in self.cameras], dtype=np.float32)

    def shapes(self, configuration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape at each pixel, or -1 for none, and its depth in the model's units."""
        self.replica.pose(configuration)
        shapes, depths = zip(*map(self._segment, self.cameras), strict=True)
        return np.hstack(shapes), np.hstack(depths)

    def twists(self, configuration: np.ndarray) -> np.ndarray:
        """The Jacobian (C, S, 6, D) of each shape's rotation and translation, in each camera."""
        nudged = configuration + _NUDGE * np.eye(len(configuration) + 1, len(configuration), -1)
        turns, places = map(np.array, zip(*map(self._in_cameras, nudged), strict=True))
        turn = (turns[1:] @ turns[0].swapaxes(-1, -2))[..., [2, 0, 1], [1, 2, 0]]
        shift = places[1:] - places[0] - np.cross(turn, places[0])
        return np.moveaxis(np.concatenate([turn, shift], -1) / _NUDGE, 0, -1).astype(np.float32)

    def slopes(self, configuration: np.ndarray, picture: np.ndarray) -> Slopes:
        """The image gradient times the optical flow that a change of each entry would cause."""
        (shapes, depths), twists = self.shapes(configuration), self.twists(configuration)
        (height, width), moves = self.size, np.abs(twists).max((0, 2, 3)) > 1e-3
        # An outline moves with its nearer side, so a pixel follows its least deep neighbour.
        row = shapes.shape[1]
        steps = np.array([0, -1, 1, -row, row])
        moving = np.append(moves, False)[shapes]
        near = moving[1:-1, 1:-1] | moving[:-2, 1:-1] | moving[2:, 1:-1]
        pixels = np.flatnonzero(np.pad(near | moving[1:-1, :-2] | moving[1:-1, 2:], 1))
        leads = pixels + steps[depths.ravel()[pixels + steps[:, None]].argmin(0)]
        pixels, leads = pixels[moving.flat[leads]], leads[moving.flat[leads]]

        rows, columns = np.divmod(leads, row)
        camera, columns = np.divmod(columns, width)
        focal, depth = self._focal[camera, None], depths.ravel()[leads, None]
        x = (columns[:, None] + 0.5 - width / 2) / focal
        y = (height / 2 - rows[:, None] - 0.5) / focal
        colours = picture.reshape(-1, 3)
        by_x = (colours[pixels - 1] - colours[pixels + 1]) * (focal / depth / 2)
        by_y = (colours[pixels + row] - colours[pixels - row]) * (focal / depth / 2)
        by_z = by_x * x + by_y * y
        turn = [y * by_z + by_y, -by_x - x * by_z, x * by_y - y * by_x]
        by_twist = np.stack([*(depth * part for part in turn), by_x, by_y, by_z], -1, dtype="f")
        return Slopes(pixels, by_twist @ twists[camera, shapes.flat[leads]])

    def _in_cameras(self, configuration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.replica.pose(configuration)
        data = self.replica.data
        axes = data.cam_xmat[self.cameras].reshape(-1, 3, 3)
        turns = np.concatenate([data.geom_xmat, data.site_xmat]).reshape(-1, 3, 3)
        offsets = np.r_[data.geom_xpos, data.site_xpos] - data.cam_xpos[self.cameras, None]
        return axes.swapaxes(1, 2)[:, None] @ turns, offsets @ axes

    def _segment(self, camera: int) -> tuple[np.ndarray, np.ndarray]:
        import mujoco

        model, depth = self.replica.model, np.empty(self.size, np.float32)
        codes = self._draw(camera, depth).astype(np.int32)
        first = {int(mujoco.mjtObj.mjOBJ_GEOM): 0, int(mujoco.mjtObj.mjOBJ_SITE): model.ngeom}
        shapes = np.full(self._scene.ngeom + 2, -1)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype in first:
                shapes[geom.segid + 1] = first[geom.objtype] + geom.objid
        near, far = (model.stat.extent * z for z in (model.vis.map.znear, model.vis.map.zfar))
        found = shapes.take(codes[..., 0] + 256 * codes[..., 1], mode="clip")
        return found, near / (1 - depth[::-1] * np.float32(1 - near / far))

    def _draw(self, camera: int, depth: np.ndarray | None) -> np.ndarray:
        """Colours or, if `depth` is given to be filled, the codes of the scene's geoms."""
        import mujoco

        self._gl.make_current()
        view, scene, flags = mujoco.MjvCamera(), self._scene, mujoco.mjtRndFlag
        view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        model, data, everything = self.replica.model, self.replica.data, mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._option, None, view, everything, scene)
        scene.flags[flags.mjRND_SEGMENT] = scene.flags[flags.mjRND_IDCOLOR] = depth is not None
        area, colours = mujoco.MjrRect(0, 0, *self.size[::-1]), np.empty((*self.size, 3), np.uint8)
        mujoco.mjr_render(area, scene, self._context)
        mujoco.mjr_readPixels(colours, depth, area, self._context)
        return colours[::-1]


def _context_class() -> Any:
    """`mujoco.GLContext` is settled on import, which may have been before MUJOCO_GL was chosen."""
    gl.choose_backend()
    backend = os.environ.get("MUJOCO_GL", "").lower()
    is_headless = backend in ("egl", "osmesa")
    return importlib.import_module(f"mujoco.{backend}" if is_headless else "mujoco").GLContext
