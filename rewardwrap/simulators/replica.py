"""A private copy of a MuJoCo env, which can be reset and posed without changing the original."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rewardwrap.simulators.adapters import layers

_PLACED = ("body_pos", "body_quat", "geom_pos", "geom_quat", "site_pos", "site_quat")
_LEFT_OUT = ("gymnasium", "rewardwrap", "stable_baselines3")
"""The wrappers of these libraries place no objects, and some of them write files."""


class CannotPose(Exception):
    """An env's state cannot be estimated from videos. The message gives the reason."""


class NotMuJoCo(CannotPose):
    """The env has no MuJoCo model to read."""


def simulator_of(env: Any) -> tuple[Any, Any]:
    """The `MjModel` and `MjData` beneath a gymnasium or dm_control env."""
    base = env.unwrapped
    if (physics := getattr(base, "physics", None)) is not None and hasattr(physics, "data"):
        return physics.model.ptr, physics.data.ptr
    if hasattr(base, "mujoco_renderer"):
        return base.model, base.data
    raise NotMuJoCo("the env is not simulated by MuJoCo")


class Replica:
    """The simulator as a function of one vector, its configuration.

    A configuration is `qpos`, followed by those entries of the model that resets change. Envs place
    their goals and fixed objects by writing to the model.

    Attributes:
        starts: The configurations after each of `resets` resets, (resets, D).
    """

    def __init__(self, env: Any, resets: int) -> None:
        simulator_of(env)
        with _global_generators_kept():
            twin = _copy_of(env)
            self.model, self.data = simulator_of(twin)
            starts = np.array([self._reset(twin, seed) for seed in range(resets)])
        self._whole = starts[0].copy()
        self._varies = np.ptp(starts, axis=0) > 1e-6
        self._varies[: self.model.nq] = True
        self.starts = starts[:, self._varies]

    def pose(self, configuration: np.ndarray) -> None:
        """Puts all bodies, cameras and lights where `configuration` has them. No time passes."""
        import mujoco

        self._whole[self._varies] = configuration
        at = 0
        for field in self._fields():
            field[:] = self._whole[at : at + field.size].reshape(field.shape)
            at += field.size
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)

    def _fields(self) -> list[np.ndarray]:
        placed = [getattr(self.model, name) for name in _PLACED]
        return [self.data.qpos, self.data.mocap_pos, *placed]

    def _reset(self, twin: Any, seed: int) -> np.ndarray:
        twin.unwrapped.np_random = np.random.default_rng(seed)  # Meta-World ignores reset's seed.
        np.random.seed(seed)
        random.seed(seed)
        twin.reset(seed=seed)
        if simulator_of(twin)[0] is not self.model:
            raise CannotPose("the env builds a new model for each episode")
        return np.concatenate(self._fields(), axis=None)


def _copy_of(env: Any) -> Any:
    """A deep copy without renderers.

    Each layer is copied attribute by attribute, because gymnasium's envs copy themselves by calling
    their constructor again, which forgets all that has been set since.
    """
    base, kept = env.unwrapped, []
    memo: dict[int, Any] = {}
    for name in ("mujoco_renderer", "view_renderer"):
        memo[id(vars(base).get(name))] = None
    stack = list(layers(env))
    for layer in stack[stack.index(base) :: -1]:
        if layer is base or type(layer).__module__.partition(".")[0] not in _LEFT_OUT:
            kept.append((layer, object.__new__(type(layer))))
        memo[id(layer)] = kept[-1][1]
    try:
        for layer, twin in kept:
            vars(twin).update(copy.deepcopy(vars(layer), memo))
    except (TypeError, ValueError, RuntimeError, copy.Error) as error:
        raise CannotPose(f"the env cannot be copied ({error})") from error
    return kept[-1][1]


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
