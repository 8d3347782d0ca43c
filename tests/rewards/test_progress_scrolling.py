"""`progress` pays a gait for its pace, which it reads from the ground that scrolls past."""

import gymnasium as gym
import numpy as np
import pytest

import rewardwrap as rw
from rewardwrap.rewards import Distilled, Progress
from rewardwrap.rewards.progress.scrolling import fit_scroll, pace, with_pace


def ground(shift, side=42):
    """Grey tiles, 21 pixels wide, in the lower third."""
    tiles = np.tanh(8 * np.sin((np.arange(side) + shift) * np.pi / 21 + 0.8))
    return 60 + 15 * tiles * (np.arange(side)[:, None] >= 28)


def frame(time, shift):
    """A dot that goes round every 12 frames, above the ground."""
    rows, columns = np.mgrid[:42, :42]
    dot = np.hypot(
        rows - 13 - 7 * np.sin(time * np.pi / 6), columns - 21 - 7 * np.cos(time * np.pi / 6)
    )
    return (ground(shift)[..., None] + (5 - dot).clip(0, 1)[..., None] * [170, 120, 0]).astype("u1")


def gait(speed, length=90):
    return np.array([frame(time, speed * time) for time in range(length)])


class Treadmill(gym.Env):
    """The action is the ground's speed."""

    render_mode, metadata = "rgb_array", {"render_modes": ["rgb_array"]}
    action_space = observation_space = gym.spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        self.time = self.shift = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.shift = self.time + 1, self.shift + action[0]
        return np.float32(action), 0.0, False, False, {}

    def render(self):
        return frame(self.time, self.shift)


def earned(env, speed):
    env.reset()
    return np.array([env.step(np.array([speed]))[1] for _ in range(48)])


@pytest.mark.parametrize("speed", [-4, -1, 0, 0.5, 2, 6])
def test_pace_is_the_shift_in_the_demos_shifts_per_frame(speed):
    scroll = fit_scroll([np.array([ground(-0.5 * time) for time in range(84)])])
    starts = np.arange(42)
    before, now = (np.array([ground(at) for at in each]) for each in (starts, starts + speed))
    assert pace(scroll, before, now).mean() == pytest.approx(speed / -0.5, rel=0.15, abs=1e-9)


def test_ground_that_stands_still_or_sways_does_not_scroll():
    assert fit_scroll([np.array([ground(0)] * 50)]) is None
    assert fit_scroll([np.array([ground(9 * np.sin(time / 4)) for time in range(90)])]) is None


def test_pace_scales_the_value_so_that_a_wrong_pose_earns_nothing_for_it():
    paid = with_pace(np.array([0.5, 0.5, 0.5, 0, 1]), np.array([0, 3, -3, 3, 1e3]))
    assert paid == pytest.approx([0.15, 0.15 + 0.35 * 0.7616, 0, 0, 1], abs=1e-4)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_faster_gait_earns_more_live_and_in_a_video(direction):
    env = rw.wrap(Treadmill(), reward=Progress(gait(direction)))
    rw.freeze(env)
    paid = [earned(env, direction * speed) for speed in (-1, 0, 1, 2, 4)]
    assert np.diff(np.mean(paid, axis=1)).min() > 0.05
    assert rw.score(env, gait(2 * direction, 49)) == pytest.approx(paid[3])


def test_saved_state_decides_whether_pace_is_paid():
    trained, resumed = (rw.wrap(Treadmill(), reward=Progress(gait(1))) for _ in range(2))
    earned(trained, 0)
    (source,), (target,) = rw.terms(trained), rw.terms(resumed)
    target.load_state(state := source.state())
    paced = rw.score(resumed, gait(0))
    assert paced == pytest.approx(rw.score(trained, gait(0)))
    del state["/scroll"]  # Version 0.1.0 saved none.
    target.load_state(state)
    assert rw.score(resumed, gait(0)) - 0.05 == pytest.approx((paced - 0.05) / 0.3, rel=0.01)


def test_a_student_learns_pace_too():
    env = rw.wrap(Treadmill(), reward=Distilled(Progress(gait(1)), 0.5))
    for speed in (0, 4, 0, 4):
        earned(env, speed)
    rw.freeze(env)
    assert earned(env, 4).mean() > earned(env, 0).mean() + 0.2


def test_a_cheetah_scrolls_and_a_standing_walker_does_not(root):
    def scrolls(task):
        demo = root / "benchmarks" / "teaching" / "demos" / task / "0.mp4"
        return "/scroll" in Progress(demo).state()

    assert scrolls("cheetah-run") and not scrolls("walker-stand")
