"""What trainers and config libraries expect of an env. tests/trainers.py runs the real ones."""

import json
from collections import UserDict, UserList

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, DmCounter, Spy
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import rewardwrap as rw
from rewardwrap.integrations import drq
from rewardwrap.integrations.sb3 import RewardCallback
from rewardwrap.rewards import PerFrame, Reward


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("prior", [None, {"type": "ez_greedy"}, {"type": "hold", "steps": 2}])
def test_info_has_the_same_keys_shapes_and_types_on_every_step_and_reset(lag, prior):
    def layout(info):
        return {key: (value.shape, value.dtype) for key, value in info.items() if key != "t"}

    env = rw.wrap(Counter(7), reward=PerFrame(Spy(), 3), lag=lag, action_prior=prior)
    first, over = layout(env.reset(seed=0)[1]), False
    while not over:
        *_, over, info = env.step(env.action_space.sample())
        assert layout(info) == first


def test_an_id_refuses_an_unknown_keyword_in_pythons_words():
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        gym.make("rewardwrap/cartpole-swingup-v0", frameskip=2)


def test_a_vector_env_has_its_autoreset_mode():
    envs = rw.make_vec(Counter, 2, autoreset_mode="disabled", reward=PerFrame(Spy()), seed=0)
    assert envs.autoreset_mode is gym.vector.AutoresetMode.DISABLED


def test_sb3s_evaluation_env_needs_no_reward_to_share_normalisation():
    training = VecNormalize(rw.wrap(make_vec_env(Counter), reward=PerFrame(Spy()), seed=0))
    evaluation = VecNormalize(make_vec_env(Counter), training=False)
    callback = EvalCallback(evaluation, eval_freq=4, n_eval_episodes=1, verbose=0)
    PPO("MlpPolicy", training, n_steps=4, batch_size=4, n_epochs=1).learn(4, callback)
    assert (
        evaluation.obs_rms.mean == pytest.approx([2], abs=1e-3) and callback.last_mean_reward == 5
    )


def test_workers_take_a_space_that_cannot_be_put_in_shared_memory():
    class Words(gym.spaces.Space):
        """Workers cannot import it, as they cannot a class of the user's script."""

        def contains(self, value):
            return isinstance(value, str)

        def __eq__(self, other):
            return isinstance(other, Words)

    def make():
        return gym.wrappers.TransformObservation(Counter(), lambda t: f"step {t[0]:.0f}", Words())

    envs = rw.make_vec(make, 1, mode="async", action_repeat=2)
    envs.reset()
    assert list(envs.step(np.zeros((1, 1)))[0]) == ["step 2"]
    envs.close()


@pytest.mark.parametrize("vector", [False, True])
def test_sac_refuses_late_rewards_that_nothing_puts_back(vector):
    env = rw.wrap(make_vec_env(Counter) if vector else Counter(), reward=PerFrame(Spy(), 2))
    with pytest.raises(ValueError, match="RewardCallback"):
        SAC("MlpPolicy", env, buffer_size=8).learn(4)


def test_drqs_storage_refuses_late_rewards_that_nothing_puts_back():
    env = drq.wrap(Counter(), pixels=8, reward=PerFrame(Spy(), 2))
    env.reset()
    with pytest.raises(ValueError, match="Relabelled"):
        env.step(np.zeros(1))["reward"]


class Offset(Reward):
    """Pays the number that its episode was given as its goal."""

    def __init__(self, **options):
        super().__init__(**options)
        self.declare(reset_info=("goal",), goal_key="goal")
        self.discounts = []

    def set_discount(self, gamma):
        self.discounts.append(gamma)

    def score(self, windows, learn):
        return [window.episode.first.info["goal"] for window in windows for _ in window.samples]


def test_the_reward_is_told_an_sb3_agents_discount():
    env = rw.wrap(Counter(), reward=(reward := Offset()))
    agent = PPO("MlpPolicy", env, gamma=0.999, n_steps=2, batch_size=2, n_epochs=1)
    agent.env.set_options({"goal": 1})
    agent.learn(2, RewardCallback())
    assert reward.discounts == [0.999]


def test_the_reward_is_told_drqs_discount_and_is_saved_through_its_env(tmp_path):
    env = drq.wrap(Counter(), pixels=8, reward=(reward := Offset()), discount=0.999)
    env.reset(options={"goal": 1})
    env.step(np.zeros(1))
    rw.save(env, tmp_path)
    rw.load(resumed := drq.wrap(Counter(), pixels=8, reward=Offset()), tmp_path)
    assert reward.discounts == [0.999] and rw.terms(resumed)[0].schedule.steps == 1


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize(("goal", "paid"), [(3, [3, 3]), ([3, 4], [3, 4])])
def test_goals_given_to_a_vector_envs_reset_last_through_autoresets(mode, goal, paid):
    envs = rw.make_vec(lambda: Counter(2), 2, autoreset_mode=mode, reward=Offset())
    envs.reset(options={"goal": goal})
    assert [envs.step(np.zeros((2, 1)))[1].tolist() for _ in range(4)][-1] == paid


def test_a_goal_given_to_a_dm_envs_reset_lasts_through_autoresets():
    env = rw.wrap(DmCounter(2), frames_from="image", reward=Offset())
    env.reset(options={"goal": 3})
    assert [env.step(np.zeros(1)).reward for _ in range(4)] == [3, 3, None, 3]


def test_a_spec_in_a_config_librarys_containers_becomes_json(demo):
    spec = UserDict(type="progress", demo=UserList([demo]), size=8)
    env = rw.make("Counter-v0", reward=UserList([spec]), pixels=UserList([4, 6]))
    assert json.dumps([demo]) in env.spec.to_json()
    assert gym.make(env.spec).observation_space.shape == (3, 4, 6)


def test_a_key_among_a_rewards_arguments_is_not_recorded():
    class Paid(PerFrame):
        def __init__(self, api_key):
            super().__init__(Spy())

    assert "hunter2" not in json.dumps(Paid(api_key="hunter2").settings)
