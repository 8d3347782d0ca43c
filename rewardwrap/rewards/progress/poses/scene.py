"""What the tracker knows about a replica before it sees a video: ranges, scales and contacts."""

from typing import NamedTuple

import numpy as np

from rewardwrap.rewards.progress.config import TRACKING
from rewardwrap.simulators.anatomy import Anatomy, points
from rewardwrap.simulators.studio import Studio

_NUDGE = 1e-4


class Contacts(NamedTuple):
    """Of one object.

    Attributes:
        touched: Whether the robot or another object touches it.
        supported: Whether something fixed does.
    """

    touched: bool
    supported: bool


class Scene:
    """Methods take configurations, as `Replica` defines them.

    Attributes:
        mean, covariance: Of the configuration after a reset.
        link_of: For each entry of a configuration, the link that it moves, or 0 for a placement.
        in_robot: Whether that link is the robot's.
        view: The height of the first camera's picture at the hand, in the model's units.
        placed: The points after each reset, (resets, N, 3).
        levers: How far a unit of each entry moves the point that it moves most.
    """

    def __init__(self, studio: Studio, anatomy: Anatomy) -> None:
        self.studio, self.anatomy, self._replica = studio, anatomy, studio.replica
        self.model, self._data, starts = (
            self._replica.model,
            self._replica.data,
            self._replica.starts,
        )
        self.mean, self.covariance = starts.mean(0), np.atleast_2d(np.cov(starts.T))
        self.link_of = np.pad(anatomy.link_of_qpos, (0, len(self.mean) - self.model.nq))
        self.in_robot = np.isin(self.link_of, anatomy.robot)

        self.placed = np.array([self.points(x) for x in starts])
        nudged = np.array([self.points(x) for x in starts[0] + _NUDGE * np.eye(len(self.mean))])
        self.levers = np.linalg.norm(nudged - self.points(starts[0]), axis=2).max(1) / _NUDGE
        camera = studio.cameras[0]
        distance = np.linalg.norm(self.hand(starts[0]) - self._data.cam_xpos[camera])
        self.view = float(2 * distance * np.tan(np.radians(self.model.cam_fovy[camera]) / 2))

        # Objects' joints are left unbounded, because a push takes them far past their soft limits.
        self._bounds = np.array([starts.min(0), starts.max(0)])
        self._bounds[:, : self.model.nq] = [[-np.inf], [np.inf]]
        limited = np.flatnonzero(self.model.jnt_limited)
        limited = limited[self.in_robot[self.model.jnt_qposadr[limited]]]
        limited = limited[np.diff([*self.model.jnt_qposadr, self.model.nq])[limited] == 1]
        self._bounds[:, self.model.jnt_qposadr[limited]] = self.model.jnt_range[limited].T
        self.ranges = self._bounds[1] - self._bounds[0]
        slack = TRACKING.slack * self.ranges
        slack[self.in_robot] = slack[self.in_robot].clip(max=TRACKING.joint_slack)
        self._bounds += slack * [[-1], [1]]

    def bounded(self, configuration: np.ndarray) -> np.ndarray:
        return configuration.clip(*self._bounds)

    def points(self, configuration: np.ndarray) -> np.ndarray:
        self._replica.pose(configuration)
        return points(self._data)

    def hand(self, configuration: np.ndarray) -> np.ndarray:
        return self.points(configuration)[self.anatomy.fingers].mean(0)

    def position_entries(self, link: int) -> np.ndarray:
        """The entries that are a link's x, y and z if its joint is free, and otherwise none."""
        is_free = self.model.body_dofnum[link] == 6 and self.model.body_jntnum[link] == 1
        return np.flatnonzero(self.link_of == link)[: 3 if is_free else 0]

    def contacts(self, configuration: np.ndarray, link: int) -> Contacts:
        links = self._collide(configuration, TRACKING.touch * self.view)
        own, fixed = (links == link).any(1), (links == 0).any(1)
        return Contacts((own & ~fixed).any(), (own & fixed).any())

    def lifted_out(self, configuration: np.ndarray, link: int) -> np.ndarray:
        """With a free object moved out of the table. That settles its depth."""
        links, found, lifted = (
            self._collide(configuration, 0),
            self._data.contact,
            configuration.copy(),
        )
        depths = np.where((links == link).any(1) & (links == 0).any(1), -found.dist, 0)
        if len(position := self.position_entries(link)) and depths.max(initial=0) > 0:
            at = depths.argmax()  # A contact's normal points to its second geom.
            lifted[position] += found.frame[at, :3] * depths[at] * (1 if links[at, 1] else -1)
        return lifted

    def carried(self, now: np.ndarray, before: np.ndarray, link: int) -> np.ndarray:
        """`now`, with an object moved since `before` with the hand, as far as its joints allow."""
        import mujoco

        model, hand, grip = self.model, self.hand(now), self.hand(before)
        jacobian, velocity = np.zeros((3, model.nv)), np.zeros(model.nv)
        mujoco.mj_jac(model, self._data, jacobian, None, grip, link)
        dofs = model.body_dofadr[link] + np.arange(min(3, model.body_dofnum[link]))
        velocity[dofs] = np.linalg.lstsq(jacobian[:, dofs], hand - grip, rcond=None)[0]
        moved = before.copy()
        mujoco.mj_integratePos(model, moved[: model.nq], velocity, 1)
        return self.lifted_out(np.where(self.link_of == link, moved, now), link)

    def _collide(self, configuration: np.ndarray, margin: float) -> np.ndarray:
        """The links (C, 2) of each pair of geoms that are within `margin` of each other."""
        import mujoco

        self._replica.pose(configuration)
        self.model.geom_margin[:] = margin
        mujoco.mj_collision(self.model, self._data)
        return self.anatomy.link_of[np.c_[self._data.contact.geom1, self._data.contact.geom2]]
