"""A MuJoCo scene between being laid out and being drawn, where edits cannot reach the physics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardwrap.checks import Size

# MuJoCo blends alpha as it does colour. A see-through surface of opacity a therefore leaves
# a * a over empty space, and 3/4 or more over a solid one.
_ALPHA = np.arange(256) / 255
_OPENNESS = np.where(_ALPHA > 0.74, 0, 1 - np.sqrt(_ALPHA)).astype(np.float32)


@dataclass
class Stage:
    """One picture that is about to be drawn.

    Attributes:
        model, data: The simulator's `MjModel` and `MjData`, for reading only.
        scene: The `MjvScene`. Edits to its geoms, lights and cameras last for this picture.
        size: (height, width) of the picture.
        camera: Its number, or -1 for the free camera.
        backdrop: Set it to uint8 (H, W, 3) of `size`, and that shows in place of the sky.
    """

    model: Any
    data: Any
    scene: Any
    size: Size
    camera: int
    backdrop: np.ndarray | None = None

    @property
    def geoms(self) -> Any:
        return self._slots[: self.scene.ngeom]

    def add_geom(self, kind: int, size: Any, position: Any, rgba: Any) -> None:
        """Adds an upright shape, given as for `mujoco.mjv_initGeom`, if the scene has room."""
        import mujoco

        if self.scene.ngeom < self.scene.maxgeom:
            geom, upright = self._slots[self.scene.ngeom], np.eye(3).ravel()
            size, position = np.asarray(size, float), np.asarray(position, float)
            mujoco.mjv_initGeom(geom, kind, size, position, upright, np.asarray(rgba, np.float32))
            geom.objtype, geom.objid = int(mujoco.mjtObj.mjOBJ_UNKNOWN), -1
            geom.category = int(mujoco.mjtCatBit.mjCAT_DECOR)
            self.scene.ngeom += 1

    @property
    def _slots(self) -> Any:
        """Room for all geoms. dm_control's subclass of the scene would list only those in use."""
        import mujoco

        return mujoco.MjvScene.geoms.fget(self.scene)

    @property
    def lights(self) -> Any:
        return self.scene.lights[: self.scene.nlight]

    @property
    def floors(self) -> list[Any]:
        """The geoms that are planes facing up."""
        import mujoco

        plane = int(mujoco.mjtGeom.mjGEOM_PLANE)
        return [geom for geom in self.geoms if geom.type == plane and geom.mat[2, 2] > 0.99]

    @property
    def subject(self) -> np.ndarray:
        """The centre of the body that the camera rides on or follows, or else of the model."""
        body = 0
        if self.camera >= 0:
            body = max(self.model.cam_bodyid[self.camera], self.model.cam_targetbodyid[self.camera])
        return np.array(self.data.subtree_com[body] if body else self.model.stat.center)


def read_alpha(context: Any, size: Size) -> np.ndarray:
    """The alpha channel of the latest picture, which MuJoCo does not read. GL thread only."""
    from OpenGL import GL

    height, width = size
    rgba: Any = np.empty((height, width, 4), np.uint8)
    resolved = context.offFBO_r if context.offSamples else context.offFBO
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, resolved)
    GL.glReadPixels(0, 0, width, height, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, rgba)
    GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, context.offFBO)
    return rgba[::-1, :, 3]


def over(frame: np.ndarray, alpha: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    """Puts `backdrop` behind a frame that was drawn with no sky."""
    return np.minimum(frame + _OPENNESS[alpha, None] * backdrop, 255).astype(np.uint8)
