"""Meta-World and Fetch, which need an older MuJoCo. `make test-robots` runs this file."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fakes import episode, episodes_of
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
from stable_baselines3 import SAC, HerReplayBuffer

import rewardwrap as rw
from benchmarks.speed.rendering import compared
from benchmarks.teaching import arms
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
from rewardwrap.rewards import PerFrame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REACH = {"id": "metaworld:Meta-World/MT1", "env_kwargs": {"env_name": "reach-v3"}}
FETCH = {"id": "gymnasium_robotics:FetchReach-v4"}
both = pytest.mark.parametrize("task", [REACH, FETCH], ids=["metaworld", "fetch"])


def brightness(every=1):
    return PerFrame(lambda frames: frames.mean(axis=(1, 2, 3)), every, size=32)


@both
def test_a_seed_places_the_objects_whatever_the_global_generator_holds(task):
    starts = []
    for global_seed, seed in [(0, 1), (1, 1), (1, 2)]:
        np.random.seed(global_seed)
        with rw.make(**task, seed=seed) as env:
            flat = gym.wrappers.FlattenObservation(env)
            starts.append([flat.reset()[0] for _ in range(2)])
    np.testing.assert_array_equal(starts[0], starts[1])
    assert not np.array_equal(starts[0], starts[2])


def test_metaworlds_free_placement_follows_the_seed_too():
    inner = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["push-v3-goal-observable"](seed=0)
    inner._freeze_rand_vec = False
    env = rw.wrap(inner)
    first, second, third = (env.reset(seed=seed)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, third)


def test_metaworld_runs_past_its_own_limit():
    with rw.make(**REACH, action_repeat=10, episode_length=52) as env:
        assert sum(info["sim_steps"] for info in episode(env)[1]) == 520


def test_two_robots_in_one_process_keep_their_own_frames():
    envs = [rw.make(**task, pixels=32, quality="fast") for task in (REACH, FETCH)]
    first = [env.reset(seed=0)[0] for env in envs]
    assert all(frame.std() > 5 for frame in first)
    np.testing.assert_array_equal([env.reset(seed=0)[0] for env in envs], first)
    envs.pop().close()
    np.testing.assert_array_equal(envs[0].reset(seed=0)[0], first[0])


@pytest.mark.parametrize(("task", "camera"), [(REACH, "behindGripper"), (FETCH, -1)])
def test_fast_frames_stay_close_to_exact_ones(task, camera):
    (row,) = compared("robot", rw.make(**task), [camera])
    assert 0 < row.gap < 0.5


def test_a_rewards_camera_is_its_own():
    seen = []
    reward = PerFrame(lambda frames: [seen.append(frames[0]) or 0], size=32, camera="corner")
    with rw.make(**REACH, pixels=32, camera="topview", reward=reward, quality="draft") as env:
        env.reset(seed=0)
        assert not np.array_equal(env.step(np.zeros(4))[0].transpose(1, 2, 0), seen[0])


@both
def test_workers_pay_what_a_single_env_pays(task):
    options = {"episode_length": 3, "quality": "draft", "reward": brightness(2)}
    with rw.make(**task, **options) as env:
        expected = episode(env, seed=0, action=np.zeros(4))[0]
    envs = rw.make_vec(**task, mode="async", autoreset_mode="same_step", **options)
    assert episodes_of(envs, 3) == [[expected]]
    assert expected[0] == 0 < expected[1]
    envs.close()


def test_success_is_logged_and_her_refuses_a_learned_reward():
    options = {"episode_length": 3, "quality": "draft", "reward": brightness(2)}
    settings = {"buffer_size": 100, "learning_starts": 6, "batch_size": 8}
    env = make_vec_env(REACH["id"], env_kwargs=REACH["env_kwargs"], **options)
    agent = SAC("MlpPolicy", env, **settings).learn(9, RewardCallback())
    assert list(agent.ep_success_buffer) == [False] * 3
    env = make_vec_env(FETCH["id"], **options)
    agent = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **settings)
    with pytest.raises(NotImplementedError, match="compute_reward cannot"):
        agent.learn(9, RewardCallback())


def test_one_video_teaches_progress_where_the_puck_goes(tmp_path):
    """The expert outearns its own actions at another placement, and a mime beside the puck."""
    arms.film("push", tmp_path, count=1)
    with arms.make("push", "evaluation", 1, camera=arms.CAMERA, reward=tmp_path) as env:

        def play(seed, act):
            state, actions, best = env.reset(seed=seed)[0], [], 0
            for step in range(80):
                actions.append(act(step, state))
                state, paid, *_ = env.step(actions[-1])
                best = max(best, paid)  # The script drifts off again after it has succeeded.
            return best, actions

        def expert(shift):
            moved = np.zeros(39)
            moved[0] = shift  # The expert believes that its hand is this far to one side.
            return lambda step, state: arms.expert("push")(state + moved)

        for seed in range(3):
            paid, actions = play(seed, expert(0))
            assert paid > 0.8
            assert play(seed + 3, lambda step, state: actions[step])[0] < paid - 0.1  # noqa: B023
            assert play(seed, expert(0.08))[0] < 0.6
        assert rw.terms(env)[0].route == "poses"


def test_the_scripts_of_the_arm_tutorial_run(tmp_path, capsys):
    examples, dataset = Path(__file__).parents[1] / "docs" / "examples", tmp_path / "door.hdf5"
    runpy.run_path(str(examples / "arm_dataset.py"))["main"](dataset, episodes=3)
    train = runpy.run_path(str(examples / "arm_sac.py"))["main"]
    train(dataset, steps=120, episodes=1, out=tmp_path / "run")
    assert "of 1 episodes succeeded" in capsys.readouterr().out
    with np.load(tmp_path / "run" / "test" / "episode_000.npz") as recording:
        assert recording["frames"].shape == (41, 256, 256, 3)
    assert len((tmp_path / "run" / "episodes.csv").read_text().splitlines()) == 1 + 120 // 40
