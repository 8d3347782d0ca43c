import pickle

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, Spy, counted, episode

import rewardwrap as rw
from rewardwrap.media.files import write_arrays
from rewardwrap.rewards import PerFrame, Reward


class Tally(Reward):
    """Pays the number of steps that it has learned from."""

    kind = "tally"

    def __init__(self, width=1, **options):
        super().__init__(**options)
        self.count = np.zeros(width)

    def score(self, windows, learn):
        steps = sum(len(window.samples) for window in windows)
        self.count += learn * steps
        return np.full(steps, self.count[0])

    def state(self, weights_only=False):
        return {"count": self.count}

    def load_state(self, state):
        if state["count"].shape != self.count.shape:
            raise ValueError("another width")
        self.count = state["count"]


def tallied(**options):
    return rw.wrap(Counter(2), reward=Tally(), **options)


def test_frozen_rewards_pay_and_do_not_learn():
    env = tallied()
    assert episode(env)[0] == [1, 2]
    rw.freeze(env)
    assert episode(env)[0] == [2, 2]
    assert rw.score(env, counted(2)).tolist() == [2, 2]
    rw.freeze(env, frozen=False)
    assert episode(env)[0] == [3, 4]


def test_save_and_load_keep_state_counts_and_switches(tmp_path):
    def build():
        terms = [Tally(), PerFrame(Spy(), name="late", start_step=4), Tally(name="off")]
        return rw.wrap(Counter(2), reward=terms)

    env, resumed = build(), build()
    rw.disable(env, "off")
    episode(env)
    rw.save(env, tmp_path / "run" / "reward")
    rw.load(resumed, tmp_path / "run" / "reward")
    assert episode(resumed)[0] == episode(env)[0] == [3, 4 + 2]


def test_sync_copies_and_evaluation_never_learns():
    training, evaluation = tallied(), tallied(training=False)
    episode(training)
    rw.sync(training, evaluation)
    episode(training)
    assert [episode(evaluation)[1][-1]["learned_return"] for _ in range(2)] == [4, 4]


def test_a_state_that_does_not_fit_changes_nothing(tmp_path):
    source = rw.wrap(Counter(2), reward=[Tally(name="a"), Tally(name="b")])
    episode(source)
    rw.save(source, tmp_path)
    with pytest.raises(ValueError, match="but this env has"):
        rw.load(tallied(), tmp_path)
    target = [Tally(name="a"), Tally(2, name="b")]
    with pytest.raises(ValueError, match="another width"):
        rw.load(target, tmp_path)
    assert (target[0].count, target[0].schedule.steps) == (0, 0)


def test_a_failed_save_leaves_the_last_one(tmp_path, monkeypatch):
    env = tallied()
    rw.save(env, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    episode(env)
    monkeypatch.setattr("os.fsync", lambda file: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rw.save(env, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_damaged_missing_and_newer_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"reward\.safetensors"):
        rw.load(tallied(), tmp_path)
    (tmp_path / "reward.safetensors").write_bytes(b"half a file")
    with pytest.raises(ValueError, match="damaged"):
        rw.load(tallied(), tmp_path)
    write_arrays(tmp_path / "reward.safetensors", {}, {}, version=99)
    with pytest.raises(ValueError, match="Upgrade rewardwrap"):
        rw.load(tallied(), tmp_path)


def test_state_is_shared_by_one_object_and_is_never_copied_by_a_spec():
    reward = Tally()
    first = gym.wrappers.ClipReward(rw.make("Counter-v0", reward=reward, episode_length=1), 0, 9)
    others = [rw.wrap(Counter(1), reward=reward), gym.make(first.spec)]
    assert [episode(env)[0] for env in (first, *others)] == [[1], [2], [3]]
    assert episode(pickle.loads(pickle.dumps(others[0])))[0] == episode(first)[0] == [4]


def test_the_open_envs_of_a_registered_id_share_and_nothing_else_does(demo):
    rw.register("Shared-v0", "Pendulum-v1", reward=demo)
    first, second = gym.make("Shared-v0"), rw.make("Shared-v0")
    shared = rw.terms(first)
    assert rw.terms(second) == shared != rw.terms(rw.make("Pendulum-v1", reward=demo))
    first.close()
    with gym.make("Shared-v0") as third:
        assert rw.terms(third) == shared
    second.close()
    assert rw.terms(gym.make("Shared-v0")) != shared


def test_envs_with_separate_states_cannot_be_saved_as_one(tmp_path):
    with pytest.raises(ValueError, match="Each of these envs has its own"):
        rw.save(gym.vector.SyncVectorEnv([tallied, tallied]), tmp_path)
