import pickle

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, counted, episode

import rewardwrap as rw


class Reporting(gym.Wrapper):
    """Reports `values` in turn under "success", in a nested dict that it keeps rewriting."""

    def __init__(self, values):
        super().__init__(Counter(len(values), render_mode=None))
        self.values, self.scene = values, {}

    def reset(self, *, seed=None, options=None):
        self.scene["height"] = 10
        return self.env.reset(seed=seed)[0], {"scene_info": self.scene, **(options or {})}

    def step(self, action):
        *rest, info = self.env.step(action)
        self.scene["height"] += 1
        return *rest, {"success": self.values[info["t"] - 1], "scene_info": self.scene}


def risen(start, now):
    return now["scene_info"]["height"] - start["scene_info"]["height"]


class Oracle:
    """Has the interface of CALVIN's `Tasks`."""

    def __init__(self):
        self.tasks = {"nudge": 1, "lift": 3}

    def get_task_info_for_set(self, start_info, end_info, task_filter):
        done = {
            task for task, height in self.tasks.items() if risen(start_info, end_info) >= height
        }
        return done & task_filter


def wrapped(values, **options):
    return rw.wrap(Reporting(values), reward={"type": "success", **options})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 0, 0, 0]),
        ({"pay": "while_true"}, [0, 1, 1, 0, 1]),
        ({"pay": "while_true", "every": 3}, [0, 0, 2, 0, 1]),
        ({"every": 2}, [0, 1, 0, 0, 0]),
        ({"terminate": True, "every": 4, "weight": 5}, [0, 5]),
    ],
)
def test_pays_in_each_episode_and_renders_nothing(options, expected):
    env = wrapped([False, np.True_, 1.0, 0, np.ones(1)], key="success", **options)
    assert [episode(env)[0] for _ in range(3)] == [expected] * 3
    assert env.unwrapped.rendered == []


def test_success_terminates_and_leaves_the_envs_own_key():
    env = wrapped([0.9, 0], key="success", terminate=True)
    env.reset()
    _, _, terminated, truncated, info = env.step(0)
    assert (terminated, truncated) == (True, False)
    assert (info["success"], info["reward/success/passed"]) == (0.9, 1)


@pytest.mark.parametrize(("threshold", "paid"), [(0.5, 1), (0.6, 0)])
def test_the_threshold_is_in_the_spec(threshold, paid):
    assert episode(wrapped([0.55], key="success", threshold=threshold))[0] == [paid]


def test_a_predicate_sees_the_start_as_it_was():
    env = wrapped([0] * 4, predicate=risen, threshold=2, pay="while_true")
    assert [episode(env)[0] for _ in range(2)] == [[0, 1, 1, 1]] * 2
    assert episode(wrapped([0, 0], predicate="operator:ne"))[0] == [1, 0]


def test_calvins_oracle_with_a_fixed_task_or_one_for_each_episode():
    assert episode(wrapped([0] * 4, oracle=Oracle(), task="lift"))[0] == [0, 0, 1, 0]
    reward = pickle.loads(pickle.dumps(rw.rewards.Success(oracle=Oracle(), goal_key="task")))
    env = rw.wrap(Reporting([0] * 4), reward=reward)
    for task, expected in [("nudge", [1, 0, 0]), ("lift", [0, 0, 1])]:
        env.reset(options={"task": task})
        assert [env.step(0)[1] for _ in range(3)] == expected
    env.reset(options={"task": "lfit"})
    with pytest.raises(ValueError, match="Did you mean 'lift'"):
        env.step(0)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (1, {}, "needs one of"),
        (1, {"key": "is_success"}, "which has \\['success'"),
        (1, {"key": "success", "task": "lift"}, "Without an oracle, give neither"),
        (1, {"oracle": Oracle()}, "needs exactly one of task="),
        (1, {"oracle": Oracle(), "task": "lfit"}, "Did you mean"),
        (1, {"oracle": Oracle(), "goal_key": "task"}, "needs 'task'"),
        (1, {"predicate": 3}, "must be a function"),
        *[(v, {"key": "success"}, "one number") for v in ("False", None, np.nan, [0, 1])],
    ],
)
def test_mistakes_raise_and_never_pay_a_silent_zero(value, options, message):
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        episode(wrapped([value], **options))


def test_a_video_cannot_be_scored():
    with pytest.raises(ValueError, match="live env"):
        rw.score({"type": "success", "key": "success"}, counted(2))
