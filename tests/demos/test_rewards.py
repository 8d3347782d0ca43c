"""Rewards check their demos at the first reset, and pretrained models see upright frames."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from datasets_on_disk import episode, scene
from dials import Level
from gymnasium.envs.mujoco import MujocoEnv

import rewardwrap as rw
from rewardwrap.integrations.rollouts import record_episode

SCENE = """<mujoco><worldbody><light pos="0 0 3"/>
<camera name="upright" pos="0 -3 1" xyaxes="1 0 0 0 .3 1"/>
<camera name="rolled" pos="0 -3 1" xyaxes="-1 0 0 0 -.3 -1"/>
<geom type="plane" size="9 9 1" rgba=".9 .6 .3 1"/>
<geom type="box" pos="-1 0 .5" size=".4 .4 .9" rgba="1 1 1 1"/>
<body pos="0 0 .2"><joint name="x" type="slide" axis="1 0 0"/>
<geom size=".15" rgba="1 0 0 1"/></body>
</worldbody><actuator><velocity joint="x" kv="500" ctrlrange="-1 1"/></actuator></mujoco>"""


class Ball(MujocoEnv):
    def __init__(self, path):
        self.metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}
        space = gym.spaces.Box(-9, 9, (1,), float)
        super().__init__(str(path), 100, space, "rgb_array", width=32, height=32)

    def reset_model(self):
        self.set_state(self.init_qpos, self.init_qvel)
        return self.data.qpos.copy()

    def step(self, action):
        self.do_simulation(action, self.frame_skip)
        return self.data.qpos.copy(), 0.0, False, False, {}


class Playback(gym.vector.VectorEnv):
    """Two rows of a batched simulator, which both play one episode."""

    def __init__(self):
        self.num_envs, self.metadata = 2, {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.single_action_space = gym.spaces.Discrete(1)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, 2)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, 2)

    def reset(self, *, seed=None, options=None):
        self.frames = iter(episode(scene(0))[:, None].repeat(2, 1))
        return next(self.frames), {}

    def step(self, actions):
        return next(self.frames), np.zeros(2), np.zeros(2, bool), np.zeros(2, bool), {}


@pytest.fixture
def make(tmp_path):
    (path := tmp_path / "ball.xml").write_text(SCENE)
    options = {"quality": "draft", "episode_length": 6, "pixels": 32}
    return lambda camera, **more: rw.wrap(Ball(path), camera=camera, **options, **more)


def right(observation):
    return np.ones(1, np.float32)


def film(env):
    with env:
        return record_episode(env, right, 0, (32, 32)).frames


def paid(env):
    env.reset(seed=0)
    return [env.step(right(None))[1] for _ in range(6)]


@pytest.mark.parametrize(
    "spec",
    [
        lambda demo: {"type": "tracking", "demo": demo, "align": "time"},
        lambda demo: {"type": "similarity", "image": demo[-1], "baseline": demo[0]},
    ],
)
def test_a_flipped_bgr_demo_pays_as_the_right_one_does(make, spec):
    demo, model = film(make("upright")), {"encoder": "pixels", "size": 32}
    with make("upright", reward=spec(demo) | model) as env, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        expected = paid(env)
    wrong = spec(demo[:, ::-1, :, ::-1]) | model
    with make("upright", reward=wrong) as env, pytest.warns(UserWarning, match="down and BGR"):
        assert paid(env) == expected


def test_demos_are_checked_on_a_batched_simulator():
    demo = episode(scene(0))

    def total(given):
        env = rw.wrap(Playback(), reward={"type": "progress", "demo": given}, frames_from=[])
        env.reset()
        return [env.step(np.zeros(2, int))[1].tolist() for _ in range(6)]

    with pytest.warns(UserWarning, match="upside down"):
        assert total(demo[:, ::-1]) == total(demo)


def test_a_pretrained_model_sees_a_rolled_camera_upright_and_the_policy_does_not(make):
    class Top(Level):
        """Embeds how bright the top row is, which is black sky if the frame is upright."""

        def __init__(self):
            super().__init__()
            self.tops = []

        def embed(self, clips):
            self.tops += np.asarray(clips)[:, :, 0, -1].max((1, 2)).tolist()
            return super().embed(clips)

    drawn = film(make("rolled"))
    assert drawn[:, 0, -1].min() > 10
    spec = {"type": "similarity", "encoder": (model := Top()), "image": drawn[-1], "size": 32}
    with make("rolled", reward=spec) as env:
        with pytest.warns(UserWarning, match="turned by 180"):
            pixels = env.reset(seed=0)[0]
        assert np.array_equal(pixels.transpose(1, 2, 0), drawn[0])
        assert rw.score(env, drawn) == pytest.approx(paid(env))
    assert len(model.tops) == 1 + 6 + 6 and not any(model.tops)
