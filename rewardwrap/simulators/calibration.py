"""Finds the detail at which a camera's "fast" frames stay close to its "exact" ones.

How much a coarse shape or shadow shows depends on the colours and lights, so it is measured.
The measurement uses the model's reference pose, so it does not depend on a seed or an episode.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rewardwrap.checks import Size
from rewardwrap.simulators.meshes import MeshLevels
from rewardwrap.simulators.quality import fast_settings, free_parts, make_parts, swap

DETAILS = (1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 8.0)
"""A detail of 2 halves the error of the shapes, the meshes' cells and the shadow map's texels."""

_TOLERANCE = 0.35  # Of 255. Other poses differ by more, and the promised mean error is 0.5.


def least_detail(
    model: Any, stock: Mapping[str, int], context: Any, meshes: MeshLevels, camera: Any, size: Size
) -> float:
    """The first of `DETAILS` whose error is within the tolerance, or the last. GL thread only.

    Args:
        stock: The model's own quality settings.
        context, camera: An `MjrContext` for the model, and an `MjvCamera`.
    """
    import mujoco

    data, scene = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom + model.nsite + 1000)
    mujoco.mj_kinematics(model, data)
    for compute in (mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_flex, mujoco.mj_tendon):
        compute(model, data)

    def draw(detail: float | None) -> np.ndarray:
        everything, area = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjrRect(0, 0, size[1], size[0])
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, everything, scene)
        settings = stock if detail is None else fast_settings(model, stock, size, detail)
        own, frame = swap(context, make_parts(model, settings, size)), np.empty((*size, 3), "u1")
        try:
            if detail is not None:
                meshes.apply(data, scene, context, size[0], detail)
            mujoco.mjr_render(area, scene, context)
            mujoco.mjr_readPixels(frame, None, area, context)
        finally:
            free_parts(swap(context, own))
        return frame.astype(np.int16)

    exact = draw(None)
    errors = ((detail, np.abs(draw(detail) - exact).mean()) for detail in DETAILS[:-1])
    return next((detail for detail, error in errors if error <= _TOLERANCE), DETAILS[-1])
