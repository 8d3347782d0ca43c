"""Tells a MuJoCo model's robot from its objects, and reads where all their parts are."""

from typing import Any

import numpy as np


def points(data: Any) -> np.ndarray:
    """The world positions of every geom, site and body, in that order: (N, 3)."""
    return np.concatenate([data.geom_xpos, data.site_xpos, data.xpos])


class Anatomy:
    """The robot is what actuators or mocap welds drive, and what tendons tie to that.

    A link is a body that has a joint, together with the bodies that are fixed to it.

    Attributes:
        link_of: For each of `points`, its link, or 0 if no joint moves it.
        robot, objects: The robot's links, and all other links.
        fingers: A point at the tip of each of the robot's links that have the most joints above.
        link_of_qpos: For each entry of `qpos`, the link that it moves.
    """

    def __init__(self, model: Any) -> None:
        bodies = np.arange(model.nbody)
        is_link = model.body_dofnum > 0
        self.link_of = model.body_weldid[np.r_[model.geom_bodyid, model.site_bodyid, bodies]]
        self.link_of[~is_link[self.link_of]] = 0
        self.link_of_qpos = np.repeat(model.jnt_bodyid, np.diff([*model.jnt_qposadr, model.nq]))
        in_robot = is_link & np.isin(model.body_treeid, model.body_treeid[_driven(model)])
        self.robot, self.objects = bodies[in_robot], bodies[is_link & ~in_robot]
        depth = model.body_dofnum.copy()
        for body in bodies[1:]:
            depth[body] += depth[model.body_parentid[body]]
        tips = self.robot[depth[self.robot] == depth[self.robot].max(initial=0)]
        self.fingers = np.array([self._outermost(model, tip) for tip in tips], int)

    def _outermost(self, model: Any, link: int) -> int:
        """The point of a link that is furthest from its origin, and a geom's if it has any."""
        import mujoco

        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        own = np.flatnonzero(self.link_of == link)
        own = own[own < model.ngeom] if own[0] < model.ngeom else own
        return int(own[np.linalg.norm(points(data)[own] - data.xpos[link], axis=1).argmax()])


def _driven(model: Any) -> np.ndarray:
    """Bodies that are part of the robot, at least one for each of its kinematic trees."""
    import mujoco

    by_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    driven = list(model.jnt_bodyid[model.actuator_trnid[by_joint, 0]])
    welds = model.eq_type == int(mujoco.mjtEq.mjEQ_WELD)
    welds &= model.eq_objtype == int(mujoco.mjtObj.mjOBJ_BODY)
    for pair in np.c_[model.eq_obj1id, model.eq_obj2id][welds]:
        driven += list(pair) if (model.body_mocapid[pair] >= 0).any() else []
    for first, count in zip(model.tendon_adr, model.tendon_num, strict=True):
        wraps = np.arange(first, first + count)
        sites = model.wrap_objid[wraps[model.wrap_type[wraps] == int(mujoco.mjtWrap.mjWRAP_SITE)]]
        tied = model.site_bodyid[sites]
        if np.isin(model.body_treeid[tied], model.body_treeid[np.array(driven, int)]).any():
            driven += list(tied)
    return np.array(driven, int)
