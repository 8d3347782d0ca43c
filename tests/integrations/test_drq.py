import pickle

import numpy as np
import pytest
from dm_control import manipulation, suite
from dm_control.suite import cartpole
from fakes import Counter, DmCounter, Spy

from benchmarks.speed.pixels import usual_episode
from rewardwrap.integrations import drq
from rewardwrap.rewards import PerClip, PerFrame


def play(env, actions=None):
    steps = [env.reset()]
    for action in np.full((1000, 1), 0.5) if actions is None else actions:
        steps.append(env.step(action))
        if steps[-1].last():
            break
    return steps


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("cup_catch", 4),
        ("quadruped_walk", 8),
        pytest.param("quadruped_walk", 500, marks=pytest.mark.slow),
    ],
)
def test_episodes_equal_those_of_dm_controls_own_wrappers(name, steps):
    env = drq.make(name, 3, 2, 7)
    domain, task = name.replace("cup", "ball_in_cup").rsplit("_", 1)
    twin = suite.load(domain, task, task_kwargs={"random": 7})
    shape = (steps, *env.action_spec().shape)
    actions = np.random.default_rng(0).normal(size=shape).clip(-1, 1).astype(np.float32)
    for _ in range(2):
        observations, rewards = usual_episode(twin, actions, 2 if domain == "quadruped" else 0)
        ours = play(env, actions)
        np.testing.assert_array_equal([step.observation for step in ours], observations)
        assert [step.reward for step in ours] == rewards
        assert env.physics.get_state().tobytes() == twin.physics.get_state().tobytes()


def test_rows_line_up_as_the_replay_buffer_expects():
    env = drq.wrap(Counter(3), 2, 1, reward=PerFrame(Spy()))
    specs = env.observation_spec(), env.action_spec()
    assert [(spec.name, spec.shape, spec.dtype) for spec in specs] == [
        ("observation", (6, 84, 84), np.uint8),
        ("action", (1,), np.float32),
    ]
    for _ in range(2):
        steps = play(env)
        assert [step.observation[-1, 0, 0] for step in steps] == [0, 1, 2, 3]
        assert [step.reward for step in steps] == [0, 1, 2, 3]
        assert [step.action[0] for step in steps] == [0, 0.5, 0.5, 0.5]
        for step in steps:
            assert np.isscalar(step.reward) and np.isscalar(step.discount)
            assert all(spec.validate(step[spec.name]) is not None for spec in specs)
    after_last = env.step([1])
    assert (after_last.first(), after_last.reward, after_last.action[0]) == (True, 0, 0)


def test_a_time_step_is_indexed_by_name_or_place_and_pickles():
    step = play(drq.wrap(Counter(3), 1, 2))[1]
    copied = pickle.loads(pickle.dumps(step._replace(reward=5.0)))
    assert (step["reward"], step[1], step.mid(), copied["reward"]) == (2, 2, True, 5)


@pytest.mark.parametrize("discount", [0.0, 1.0])
def test_a_terminal_discount_is_kept(discount):
    env = drq.wrap(DmCounter(4, last_discount=discount), frames_from="image")
    assert [step.discount for step in play(env)] == [1, 1, discount]


@pytest.mark.parametrize("lag", [0, 1])
def test_an_episode_is_stored_with_each_reward_on_its_own_step(lag):
    class Storage(list):
        add = list.append

    terms = [PerFrame(Spy(), 4), PerClip(Spy(), 3, 1, weight=10)]
    stored = Storage()
    with drq.wrap(Counter(6), 1, 1, reward=terms, env_weight=0.5, lag=lag) as env:
        storage = drq.Relabelled(stored, env)
        for length in (6, 2, 6):  # The second episode is given up.
            steps = play(env, [[0]] * length)
            for step in steps:
                storage.add(step)
        with pytest.raises(ValueError, match="whole episode"):
            drq.relabel(steps[1:], env)
    assert lag or [step.reward for step in steps] == [0, 0.5, 0.5, 30.5, 10.5, 0.5, 71.5]
    assert [step.reward for step in stored] == [0, 1.5, 2.5, 33.5, 4.5, 5.5, 66.5] * 2
    assert len(storage) == 14


def test_evaluation_is_not_relabelled_and_states_are_flat():
    env = drq.wrap(Counter(3), 1, 1, reward=PerFrame(Spy(), 2), training=False)
    assert [step.reward for step in drq.relabel(play(env), env)] == [0, 1, 1, 1]
    assert drq.make("cartpole_swingup", 1, 2, 0, pixels=None).reset().observation.shape == (5,)


def test_a_custom_model_keeps_the_task_and_the_length_of_a_step(tmp_path):
    model = cartpole.get_model_and_assets()[0].decode()
    (tmp_path / "mine.xml").write_text(model.replace('timestep="0.01"', 'timestep="0.005"'))
    env = drq.make("cartpole_swingup", 1, 2, 0, xml=tmp_path / "mine.xml", quality="draft")
    assert play(env, [[0]])[-1].observation.std() > 5
    assert (env.physics.timestep(), env.physics.time()) == pytest.approx((0.005, 0.02))
    with pytest.raises(FileNotFoundError, match=r"gone\.xml"):
        drq.make("cartpole_swingup", xml=tmp_path / "gone.xml")


def test_a_manipulation_task_is_seen_through_its_own_camera():
    expected = manipulation.load("reach_site_vision", seed=3).reset().observation["front_close"]
    seen = drq.make("reach_site", 1, 2, 3).reset().observation
    np.testing.assert_array_equal(seen, expected[0].transpose(2, 0, 1))
    with pytest.raises(ValueError, match="Did you mean 'walker_walk'"):
        drq.make("walker-walk")
