import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, Goal, Seen, episode
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import DQN, SAC

import rewardwrap as rw
from rewardwrap.integrations import drq
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
from rewardwrap.rewards import PerFrame

EXPLORING = {"type": "ez_greedy", "epsilon": 0.5}


def taking(space, length=5):
    env = Counter(length)
    env.action_space = space
    return env


def ran(env):
    return np.ravel(env.unwrapped.actions).tolist()


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_a_chunk_runs_in_order_and_stops_at_the_end(ending):
    env = rw.wrap(Counter(8, ending), action_repeat=2, action_prior={"type": "chunk", "steps": 3})
    assert env.action_space == spaces.Box(-2, 4, (3,), np.float64)
    for _ in range(2):
        rewards, infos = episode(env, action=[1, 2, 3])
        assert rewards == [6, 2]
        assert [(info["chunk_steps"], info["sim_steps"]) for info in infos] == [(3, 6), (1, 2)]
        assert infos[0]["executed_action"].tolist() == [1, 2, 3]
    assert ran(env) == [1, 1, 2, 2, 3, 3, 1, 1] * 2


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        (spaces.Discrete(3, start=-1), spaces.MultiDiscrete([3, 3], start=[-1, -1])),
        (spaces.MultiDiscrete([2, 5]), spaces.MultiDiscrete([2, 5, 2, 5])),
        (spaces.MultiBinary(3), spaces.MultiBinary(6)),
        (spaces.Box(0, 1, (2, 2)), spaces.Box(0, 1, (8,))),
    ],
)
def test_chunks_of_any_array(inner, outer):
    env = rw.ActionChunk(taking(inner, 2), steps=2)
    assert env.action_space == outer
    (info,) = episode(env)[1]
    assert all(action in inner for action in env.unwrapped.actions)
    assert ran(env) == info["executed_action"].tolist()


def test_hold_starts_anew_with_each_episode_and_copies_its_action():
    env = rw.wrap(Counter(4), action_prior={"type": "hold", "steps": 3, "observe": True})
    action = np.zeros(1)
    for _ in range(2):
        assert env.reset()[0].tolist() == [0, 0, 0]
        steps = []
        for action[0] in (1, 2, 3, 4):
            steps.append(env.step(action))
        assert [step[4]["executed_action"][0] for step in steps] == [1, 1, 1, 4]
        expected = [[1, 1, 2 / 3], [2, 1, 1 / 3], [3, 0, 0], [4, 4, 2 / 3]]
        np.testing.assert_allclose([step[0] for step in steps], expected, rtol=1e-6)
    assert ran(env) == [1, 1, 1, 4] * 2


def test_hidden_state_joins_pixels_and_dicts_under_a_key():
    hold = {"type": "hold", "observe": True}
    for env, keys in [
        (rw.wrap(taking(spaces.Discrete(3)), pixels=8, action_prior=hold), ["observation"]),
        (rw.wrap(Seen(taking(spaces.Discrete(3))), action_prior=hold), ["t", "image"]),
    ]:
        env.reset()
        observation = env.step(2)[0]
        assert observation in env.observation_space
        assert set(observation) == {*keys, "action_state"}
        assert observation["action_state"].tolist() == [0, 0, 1, 0.5]


def test_ez_greedy_holds_for_zeta_lengths_up_to_the_cap():
    env = rw.EzGreedy(Counter(30_000), epsilon=1, longest=5)
    episode(env, seed=0, action=[0])
    lengths = np.diff(np.flatnonzero(np.diff(ran(env))))
    zeta = 6 / np.pi**2 / np.arange(1, 5) ** 2
    shares = np.bincount(lengths)[1:] / len(lengths)
    assert shares == pytest.approx([*zeta, 1 - zeta.sum()], abs=0.015)
    assert np.quantile(ran(env), [0, 0.5, 1]) == pytest.approx([-2, 1, 4], abs=0.1)


@pytest.mark.parametrize("held", ["random", "own"])
def test_ez_greedy_says_what_it_replaced(held):
    env = rw.EzGreedy(Counter(4000), epsilon=0.25, longest=2, action=held)
    env.reset(seed=0)
    given = np.linspace(0, 1, 4000)
    infos = [env.step([action])[4] for action in given]
    assert [info["executed_action"][0] for info in infos] == ran(env)
    assert [info["off_policy"] for info in infos] == (given != ran(env)).tolist()
    # Of 1 + 0.25 * 0.392 steps for each choice, 0.25 begin a hold and 0.25 * 0.392 go on with one.
    share = (0.098 + 0.25 * (held == "random")) / 1.098
    assert np.mean(given != ran(env)) == pytest.approx(share, abs=0.025)
    assert np.isin(ran(env), given).all() == (held == "own")


def test_ez_greedy_follows_the_seed_and_spares_the_tasks_generator():
    envs = [rw.wrap(Counter(30), action_prior=EXPLORING) for _ in range(3)]
    for env, seed in zip(envs, (1, 1, 2), strict=True):
        episode(env, seed, [0]), episode(env, None, [0])
    assert ran(envs[0]) == ran(envs[1]) != ran(envs[2])
    assert envs[0].np_random.random() == np.random.default_rng(1).random()


def test_evaluation_does_not_explore_and_keeps_the_spaces():
    spec = {**EXPLORING, "observe": True}
    env = rw.wrap(Counter(30), action_prior=spec, training=False)
    episode(env, action=[3])
    assert ran(env) == [3] * 30
    assert env.observation_space == rw.wrap(Counter(), action_prior=spec).observation_space


def test_rewards_and_recordings_get_the_executed_action():
    reward = PerFrame(lambda frames, actions: actions[:, 0], inputs=("frames", "actions"))
    env = rw.wrap(Counter(20), action_prior=EXPLORING, reward=reward)
    assert episode(env, 0, [0])[0] == pytest.approx(ran(env))
    assert record_episode(env, lambda _: [0], 1).actions.ravel().tolist() == ran(env)[20:]
    assert any(ran(env))


def test_drq_stores_the_executed_action():
    inner = Counter(20)
    env = drq.wrap(inner, 1, 1, 0, pixels=8, action_prior=EXPLORING)
    steps = [env.step([0]) for _ in range(21)][1:]
    assert [1 + 3 * step.action[0] for step in steps] == pytest.approx(ran(inner), abs=1e-6)
    assert len(set(ran(inner))) > 2


@pytest.mark.parametrize(
    ("algorithm", "space"), [(SAC, spaces.Box(-2, 4, (1,))), (DQN, spaces.Discrete(9))]
)
def test_sb3_stores_the_executed_action(algorithm, space):
    inner = taking(space)
    env = make_vec_env(lambda: inner, seed=0, action_prior=EXPLORING)
    agent = algorithm("MlpPolicy", env, buffer_size=20, device="cpu").learn(20, RewardCallback())
    stored = agent.replay_buffer.actions.ravel()
    assert (1 + 3 * stored if algorithm is SAC else stored) == pytest.approx(ran(inner), abs=1e-5)


def test_sb3_refuses_to_store_an_action_in_other_units():
    env = gym.wrappers.RescaleAction(rw.wrap(Counter(), action_prior=EXPLORING), -1.0, 1.0)
    with pytest.raises(ValueError, match="inside rw"):
        SAC("MlpPolicy", env, buffer_size=20, seed=0, device="cpu").learn(20, RewardCallback())


def test_her_works_through_holds_and_is_refused_through_chunks():
    def relabel(kind):
        env = rw.wrap(Goal(Counter()), action_prior={"type": kind})
        return env.get_wrapper_attr("compute_reward")([0, 0], [0, 0], {}).tolist()

    assert relabel("hold") == relabel("ez_greedy") == [1, 1]
    with pytest.raises(NotImplementedError, match="a chunk sums"):
        relabel("chunk")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "prior", ["chunk", {"type": "hold", "observe": True}, {**EXPLORING, "observe": True}]
)
@pytest.mark.parametrize("id", ["CartPole-v1", "Pendulum-v1"])
def test_they_conform_and_rebuild_from_json(id, prior):
    env = rw.make(id, action_prior=prior)
    check_env(env, skip_render_check=True)
    assert episode(gym.make(EnvSpec.from_json(env.spec.to_json())), 0)[0] == episode(env, 0)[0]


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"type": "ezgreedy"}, "Did you mean 'ez_greedy'"),
        ({"type": "hold", "step": 2}, "Did you mean 'steps'"),
        ({"type": "chunk", "steps": 0}, "at least 1"),
        ({"type": "ez_greedy", "mu": 1}, "above 1"),
        ({"type": "ez_greedy", "epsilon": 30}, "from 0 to 1"),
        ({"type": "ez_greedy"}, "finite bounds"),
        ({"type": "flow"}, 'needs "model"'),
        (["hold", "chunk"], "one flow's folder"),
    ],
)
def test_mistakes_are_refused_when_wrapping(prior, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rw.wrap(taking(spaces.Box(-np.inf, np.inf, (1,))), action_prior=prior)
