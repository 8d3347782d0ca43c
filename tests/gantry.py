"""A small MuJoCo env: a hand on three rails pushes a puck to a marker. Resets place both."""

import tempfile
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

from rewardwrap.media.images import View
from rewardwrap.wrappers.frames import Frames

MODEL = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <light pos="0 0 2"/>
    <camera name="front" pos="0.5 -0.5 0.6" xyaxes="1 1 0 -1 1 1.7"/>
    <camera name="side" pos="-0.5 -0.5 0.6" xyaxes="1 -1 0 1 1 1.7"/>
    <geom name="table" type="box" size="0.4 0.4 0.01" pos="0 0 -0.01" rgba="0.5 0.5 0.5 1"/>
    <site name="marker" pos="0 0.1 0.03" size="0.025" rgba="0 1 0 1"/>
    <body name="hand" pos="0 -0.25 0.12" gravcomp="1">
      <joint name="x" type="slide" axis="1 0 0" damping="20"/>
      <joint name="y" type="slide" axis="0 1 0" damping="20"/>
      <joint name="z" type="slide" axis="0 0 1" damping="20"/>
      <geom name="palm" type="box" size="0.06 0.02 0.03" rgba="1 0.1 0.1 1"/>
    </body>
    <body name="puck" pos="0 0 0.03">
      <freejoint/>
      <geom name="puck" type="box" size="0.03 0.03 0.03" rgba="0.1 0.3 1 1" friction="0.3"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="x" kp="400" ctrlrange="-0.5 0.5"/>
    <position joint="y" kp="400" ctrlrange="-0.5 0.5"/>
    <position joint="z" kp="400" ctrlrange="-0.5 0.5"/>
  </actuator>
</mujoco>
"""
STEPS = 14


class Gantry(MujocoEnv):
    """An action is where the hand should be. It draws from NumPy's global generator too."""

    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def __init__(self, render_mode="rgb_array", camera="front", terminate_at=None):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "gantry.xml").write_text(MODEL)
            space = gym.spaces.Box(-np.inf, np.inf, (4,))
            super().__init__(str(path), 10, space, render_mode, camera_name=camera)
        self._terminate_at = terminate_at

    def reset_model(self):
        np.random.random()
        x, y, distance = self.np_random.uniform([-0.15, -0.12, 0.18], [0.15, -0.05, 0.26])
        self.data.qpos[3:5], self.model.site_pos[0] = (x, y), (x, y + distance, 0.03)
        mujoco.mj_forward(self.model, self.data)
        self._steps = 0
        return self._observation()

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        mujoco.mj_forward(self.model, self.data)
        self._steps += 1
        ends = self._steps == self._terminate_at, self._steps == STEPS
        return self._observation(), 0.0, *ends, {}

    def _observation(self):
        return np.r_[self.data.qpos[3:5], self.model.site_pos[0, :2]].astype(np.float32)


def pushes(observation):
    """The expert's actions for an episode that begins with `observation`."""
    x, y, _, goal = observation
    corners = [[0, 0, 0], [x, y + 0.19, -0.085], [x, goal + 0.2, -0.085], [x, goal + 0.2, -0.085]]
    return np.transpose(
        [np.interp(range(1, STEPS + 1), [0, 4, 12, 14], c) for c in np.transpose(corners)]
    )


def film(seed, view=View((96, 96)), plan=pushes):  # noqa: B008
    """An episode's frames, and the true positions of the hand, the puck and the marker."""
    with Frames(Gantry(), quality="fast") as env:
        env.reserve(view)
        data, frames, places = env.unwrapped.data, [], []
        for action in [None, *plan(env.reset(seed=seed)[0])]:
            if action is not None:
                env.step(action)
            frames.append(env.frame(view))
            places.append(np.r_[data.geom_xpos[1:], data.site_xpos])
    return np.array(frames), np.array(places)
