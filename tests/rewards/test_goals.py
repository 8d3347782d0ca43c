"""A goal is a value of the episode."""

import gc

import gymnasium as gym
import numpy as np
import pytest
import torch
from dials import Dial, Level, video
from fakes import Counter, DmCounter, counted, counters, episodes_of, vec_episodes_of
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv
from tensor_envs import TensorCounters

import rewardwrap as rw


def cos(*degrees):
    return pytest.approx(np.cos(np.radians(degrees)), abs=1e-6)


def by_text(text="{task}"):
    return {"type": "similarity", "encoder": Dial(), "text": text, "goal_key": "task"}


def by_image(encoder=None):
    goal = {"image": "{goal}", "goal_key": "goal"}
    return {"type": "similarity", "encoder": encoder or Level(), "score": "neg_distance", **goal}


class Chosen(gym.vector.VectorWrapper):
    """Gives options to the first reset only, as a training script does."""

    def __init__(self, env, options):
        super().__init__(env)
        self.options = options

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options=options or self.options)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("text", ["{task}", {1: "1", 4: ["3", "5"]}])
def test_each_env_keeps_the_goal_of_its_options_through_autoresets(text, is_batched, mode):
    inner = SyncVectorEnv(counters([2, 1]), autoreset_mode=mode)
    options = {"frames_from": "image"} if is_batched else {}
    inner = TensorCounters([2, 1], mode=mode) if is_batched else inner
    envs = Chosen(rw.wrap(inner, reward=by_text(text), **options), {"task": [1, 4]})
    first, second = episodes_of(envs, 6)
    assert (first[:2], second[:3]) == ([cos(0, 30)] * 2, [cos(90)] * 3)


def test_one_goal_serves_all_envs_and_a_list_must_have_one_for_each():
    venv = rw.wrap(DummyVecEnv(counters([1, 1])), reward=by_text())
    venv.set_options({"task": "3"})
    assert vec_episodes_of(venv, 2) == [[cos(60)] * 2] * 2
    with pytest.raises(ValueError, match="one for each of 2 envs"):
        rw.make_vec("Counter-v0", 2, reward=by_text()).reset(options={"task": [1, 2, 3]})


class Mission(gym.ObservationWrapper):
    """Episode n shows the sentence "n", and a goal picture of the value 10 n."""

    def __init__(self, env):
        super().__init__(env)
        picture = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)
        self.observation_space = gym.spaces.Dict(task=gym.spaces.Text(3), goal=picture)
        self.episodes = 0

    def observation(self, observation):
        self.episodes += observation[0] == 0
        return {"task": str(self.episodes), "goal": video(10 * self.episodes)[0]}


@pytest.mark.parametrize(
    ("reward", "expected"),
    [(by_text, [cos(0, 30), cos(30, 0)]), (by_image, [[-9, -8], [-19, -18]])],
)
def test_the_observation_beneath_pixels_gives_each_episode_a_sentence_or_an_image(reward, expected):
    envs = rw.make_vec(lambda: Mission(Counter(2)), 1, pixels=4, frame_stack=2, reward=reward())
    assert episodes_of(envs, 5) == [expected]


def test_a_batch_of_goal_images_is_embedded_in_one_call_and_freed_with_its_episodes():
    reward = by_image(encoder := Level())
    envs = rw.wrap(TensorCounters([9, 9, 9]), frames_from="image", reward=reward)
    for levels in ([5, 6, 7], [2, 3, 4]):
        envs.reset(options={"goal": torch.tensor(video(*levels))})
        paid = [envs.step(torch.zeros(3, 1))[1].tolist() for _ in range(2)]
        assert paid == [[t - level for level in levels] for t in (1, 2)]
    assert encoder.calls[0::3] == [[[5], [6], [7]], [[2], [3], [4]]]
    gc.collect()
    assert len(rw.terms(envs)[0]._goals._embedded) == 3


def test_the_info_outranks_a_goal_that_an_earlier_reset_chose():
    class Told(gym.Wrapper):
        def reset(self, **kwargs):
            return self.env.reset(**kwargs)[0], {"task": 2}

    env = rw.wrap(Told(Counter(1)), reward=by_text())
    paid = [env.reset(options=options) and env.step([0])[1] for options in ({"task": 4}, None)]
    assert paid == cos(90, 30)


def test_dm_env_and_a_video_take_a_goal_too():
    env = rw.wrap(DmCounter(1), frames_from="image", reward=by_text())
    env.reset({"task": 3})
    assert [env.step([0]).reward for _ in range(3)][::2] == cos(60, 60)
    assert rw.score(by_text(), counted(2), options={"task": 3}) == cos(60, 30)


def test_mistakes_name_their_cause():
    with pytest.raises(ValueError, match=r"template that holds \{task\}"):
        rw.rewards.build(by_text("3"))
    with pytest.raises(ValueError, match="needs goal_key"):
        rw.rewards.Similarity(Dial(), text={"up": "1"})
    with pytest.raises(KeyError, match=r"reset\(options=\{'task'"):
        rw.wrap(Counter(), reward=by_text()).reset()
    with pytest.raises(ValueError, match="An image cannot fill in"):
        rw.score(by_text("like {task}"), counted(1), options={"task": video(1)[0]})
