import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from dm_control import suite
from fakes import episode

import rewardwrap as rw
from rewardwrap.rewards import PerFrame


def film(env, steps=3, seed=0):
    env.action_space.seed(seed)
    frames = [
        env.reset(seed=seed)[0],
        *(env.step(env.action_space.sample())[0] for _ in range(steps)),
    ]
    return np.stack(frames).transpose(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("name", "size", "camera"),
    [
        ("walker-walk", (84, 84), 0),
        ("cartpole-swingup", (48, 64), "lookatcart"),
        ("cheetah-run", (32, 32), -1),
        ("quadruped-escape", (32, 32), 2),  # Its terrain is uploaded anew for each episode.
    ],
)
def test_exact_is_byte_identical_to_physics_render(name, size, camera):
    twin = suite.load(*name.split("-"), task_kwargs={"random": 1})
    env = rw.wrap(
        suite.load(*name.split("-")), pixels=size, camera=camera, seed=1, episode_length=1
    )
    action = env.action_spec().maximum
    for step in range(4):
        seen = env.step(action).observation.transpose(1, 2, 0)
        twin.step(action) if step % 2 else twin.reset()
        np.testing.assert_array_equal(seen, twin.physics.render(*size, camera))


@pytest.mark.parametrize("name", ["walker-walk", "cartpole-swingup"])
def test_lower_qualities_stay_close(name):
    exact, fast, draft = (
        film(rw.make(f"rewardwrap/{name}-v0", pixels=84, quality=quality)).astype(float)
        for quality in ("exact", "fast", "draft")
    )
    assert 0 < np.abs(fast - exact).mean() < 0.5 < np.abs(draft - exact).mean() < 10


def test_a_larger_picture_can_be_taken_between_steps():
    """As DrQ-v2's video recorder does."""
    twin = suite.load("cartpole", "swingup", task_kwargs={"random": 1})
    env = rw.wrap(suite.load("cartpole", "swingup"), pixels=16, seed=1)
    for _ in range(2):
        seen, _ = env.step([1]).observation.transpose(1, 2, 0), twin.step([1])
        np.testing.assert_array_equal(seen, twin.physics.render(16, 16, 0))
        np.testing.assert_array_equal(*(e.physics.render(64, 64, 0) for e in (env, twin)))


def test_frames_may_exceed_the_models_buffer():
    env = rw.make("rewardwrap/pendulum-swingup-v0", pixels=(490, 650), quality="draft")
    assert film(env, 0)[0, 0, -1].any()


@pytest.mark.parametrize(
    ("id", "camera"), [("rewardwrap/walker-walk-v0", 1), ("Hopper-v5", "track")]
)
def test_a_rewards_camera_leaves_the_policys_alone(id, camera):
    seen = []
    reward = PerFrame(lambda frames: [seen.append(frames[0]) or 0], size=32, camera=camera)
    policy = film(rw.make(id, pixels=32, reward=reward))
    np.testing.assert_array_equal(policy, film(rw.make(id, pixels=32)))
    np.testing.assert_array_equal(seen, film(rw.make(id, pixels=32, camera=camera))[1:])
    assert not np.array_equal(seen, policy[1:])
    with pytest.raises(ValueError, match="Unknown camera 'nose'"):
        rw.make(id, pixels=32, camera="nose")


def test_gymnasium_frames_equal_its_own_at_that_size():
    ours = film(rw.make("Hopper-v5", pixels=(40, 56)), 0)[0]
    with gym.make("Hopper-v5", render_mode="rgb_array", height=40, width=56) as twin:
        twin.reset(seed=0)
        np.testing.assert_array_equal(ours, twin.render())
        twin.unwrapped.mujoco_renderer.viewer.con.free()


def test_envs_in_one_process_do_not_corrupt_each_others_frames():
    ids = ["Hopper-v5", "rewardwrap/cartpole-swingup-v0", "Reacher-v5"]
    envs = [rw.make(id, pixels=32, quality="fast") for id in ids]
    first = [film(env) for env in envs]
    while envs:
        for env, frames in zip(envs, first, strict=False):
            np.testing.assert_array_equal(film(env), frames)
        envs.pop().close()
        episode(rw.make("InvertedPendulum-v5", pixels=8, episode_length=1))  # Never closed.


def python(code, **variables):
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "make",
    [
        "env = rw.make('rewardwrap/cartpole-swingup-pixels-v0')",
        "env = rw.make('Hopper-v5', pixels=16)",
        "from dm_control import suite; "
        "env = rw.wrap(rw.FromDmEnv(suite.load('cartpole', 'swingup')), pixels=16)",
    ],
)
def test_headless_rendering_needs_no_setting(make):
    done = python(f"import rewardwrap as rw; {make}; print(env.reset()[0].std() > 5)")
    assert done.stdout == "True\n", done.stderr


def test_a_users_setting_is_respected():
    make = "rw.make('rewardwrap/cartpole-swingup{}-v0').reset(); print('made')"
    code = f"import rewardwrap as rw; {make.format('')}; {make.format('-pixels')}"
    done = python(code, MUJOCO_GL="off")
    assert done.stdout == "made\n"
    assert "MUJOCO_GL turns rendering off" in done.stderr


def test_without_a_gl_library_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delenv("MUJOCO_GL")
    monkeypatch.setattr("rewardwrap.simulators.gl._first_working", lambda: None)
    with pytest.raises(RuntimeError, match="apt-get install"):
        rw.make("rewardwrap/cartpole-swingup-pixels-v0")


def test_importing_loads_neither_torch_nor_mujoco():
    code = "import sys, rewardwrap; print({'torch', 'mujoco', 'dm_control'} & set(sys.modules))"
    assert python(code).stdout == "set()\n"
