"""Real rsl_rl on the fake simulators. `make test-simulators` runs this file."""

import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from fake_simulators import EXACT, LAST_SEEN, BaseEnv, IsaacLab, ManiSkillVectorEnv, Mjlab, shown
from fakes import Spy, counted
from rsl_rl import runners
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rewardwrap as rw
from rewardwrap.integrations import rsl_rl
from rewardwrap.rewards import PerClip, PerFrame

needs_sac = pytest.mark.skipif(not hasattr(runners, "OffPolicyRunner"), reason="rsl_rl 5 has none")


def ppo(steps=6, gamma=0.9):
    model = {"class_name": "MLPModel", "hidden_dims": [4]}
    return {
        "num_steps_per_env": steps,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "gamma": gamma, "num_learning_epochs": 1},
        "actor": {**model, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
    }


def sac_runner(env):
    cfg = ppo()
    cfg["algorithm"] = {"class_name": "SAC", "replay_buffer_capacity": 64, "batch_size": 4}
    cfg["algorithm"] |= {"num_warmup_transitions": 8, "num_updates": 2}
    cfg["actor"]["distribution_cfg"] = {"class_name": "SquashedGaussianDistribution"}
    cfg["critic"]["class_name"] = "QMLPModel"
    return rsl_rl.make_runner(env, cfg, runner_class=runners.OffPolicyRunner)


def wrapped(env, reward=None, **options):
    return rw.wrap(env, frames_from="camera", reward=reward or shown(), **options)


def trained_on(runner, iterations=1):
    """Each env's rewards in PPO's storage, less what it added for time-outs, and where it did."""
    rollouts, update, storage = [], runner.alg.update, runner.alg.storage

    def look():
        parts = storage.rewards, storage.values, storage.dones, storage.observations["policy"]
        rollouts.append(torch.cat(parts, -1).clone())
        return update()

    runner.alg.update = look
    runner.learn(iterations)
    rewards, values, dones, states = torch.cat(rollouts).permute(2, 1, 0)
    return rewards, runner.alg.gamma * values * dones, states


SIMULATORS = {
    "ManiSkill": (lambda: ManiSkillVectorEnv(BaseEnv([2, 3], [1])), EXACT),
    "ManiSkill, manual": (lambda: ManiSkillVectorEnv(BaseEnv([2, 3], [1]), False), EXACT),
    "Isaac Lab, finals": (lambda: IsaacLab([2, 3], [1], compute_final_obs=True), EXACT),
    "Isaac Lab": (lambda: IsaacLab([2, 3], [1]), LAST_SEEN),
    "mjlab": (lambda: Mjlab([2, 3], [1]), LAST_SEEN),
    "mjlab, manual": (lambda: Mjlab([2, 3], [1], auto_reset=False), EXACT),
}
WITH_FINALS = {name: make for name, (make, expected) in SIMULATORS.items() if expected is EXACT}
TIMES_OUT = torch.tensor([[1], [0]])
STATES = [[0, 1, 10, 11, 20, 21], [0, 1, 2, 10, 11, 12]]


@pytest.mark.parametrize(("every", "lag"), [(1, 0), (2, 0), (8, 0), (1, 1), (2, 2)])
@pytest.mark.parametrize(("make", "expected"), SIMULATORS.values(), ids=SIMULATORS)
def test_ppo_trains_on_what_each_step_earned(make, expected, every, lag):
    env = wrapped(make(), shown(every, weight=2), lag=lag, env_weight=0.5)
    rewards, bootstraps, states = trained_on(rsl_rl.make_runner(env, ppo(steps=2)), 3)
    assert bootstraps[0].any()
    torch.testing.assert_close(rewards - bootstraps * TIMES_OUT, 2 * torch.tensor(expected) + 0.5)
    assert states.tolist() == STATES


def test_ppo_scores_no_more_often_than_every_and_each_rollouts_end():
    spy = Spy()
    trained_on(rsl_rl.make_runner(wrapped(IsaacLab([9, 9]), PerFrame(spy, 4)), ppo()))
    assert spy.calls == [[1, 2, 3, 4] * 2, [5, 6] * 2]


def test_a_clip_that_is_paid_late_goes_to_its_last_step():
    env = wrapped(IsaacLab([9, 9]), PerClip(Spy(), 2, 2), lag=1)
    assert trained_on(rsl_rl.make_runner(env, ppo(4)), 2)[0][0].tolist() == [0, 2, 0, 4, 0, 6, 0, 8]


def test_a_finite_horizon_is_not_bootstrapped():
    env = wrapped(IsaacLab([2, 3], is_finite_horizon=True))
    assert trained_on(rsl_rl.make_runner(env, ppo()))[0].tolist() == LAST_SEEN


def test_envs_in_numpy_train_too():
    env = rw.make_vec(
        "Counter-v0", 4, autoreset_mode="same_step", reward=PerFrame(Spy(), 2), pixels=8
    )
    envs = rsl_rl.VecEnv(env)
    steps = [envs.step(torch.zeros(4, 1)) for _ in range(5)]
    assert [step[1][0].item() for step in steps] == [1, 2, 3, 4, 5]
    assert steps[-1][0]["policy"].shape == (4, 3, 8, 8)
    torch.testing.assert_close(steps[-1][3]["final_obs"]["policy"].max(), torch.tensor(5 / 255))


@needs_sac
@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("make", WITH_FINALS.values(), ids=WITH_FINALS)
def test_sac_stores_each_steps_reward_and_final_observation(make, every):
    runner = sac_runner(wrapped(make(), shown(every), lag=every // 3))
    runner.learn(1)
    storage = runner.alg.storage
    assert storage.rewards[:6].T.tolist() == EXACT
    assert storage.observations["policy"][:6, :, 0].T.tolist() == STATES
    assert storage.next_observations["policy"][:6, :, 0].T.tolist() == EXACT
    assert storage.terminated[:6].T.tolist() == [[0] * 6, [0, 0, 1] * 2]


@needs_sac
def test_sac_is_never_given_a_made_up_final_observation_or_a_whole_episodes_reward():
    with pytest.raises(ValueError, match="final_obs"):
        sac_runner(wrapped(Mjlab([2, 3]))).learn(1)
    reward = {"type": "tracking", "demo": counted(5), "encoder": "pixels", "align": "ot"}
    with pytest.raises(ValueError, match="only when it ends"):
        sac_runner(wrapped(Mjlab([2, 3]), reward))


@pytest.mark.parametrize(
    "env", [IsaacLab([2, 3], compute_final_obs=True), Mjlab([2, 3], auto_reset=False)]
)
def test_both_returns_are_logged_beside_the_simulators_own_entries(env, tmp_path):
    rsl_rl.make_runner(wrapped(env), ppo(steps=3), tmp_path).learn(2)
    events = EventAccumulator(str(tmp_path)).Reload()

    def logged(tag):
        return events.Scalars(tag)[-1].value

    # Each env's latest episode, after steps 4, 5 and 6.
    assert logged("Episode/learned_return") == pytest.approx((23 + 6 + 23 + 6 + 43 + 36) / 6)
    assert logged("Episode/env_return") == 2.5
    assert logged("Episode_Termination/time_out") >= 1


@pytest.mark.parametrize("make", [IsaacLab, Mjlab, lambda n: ManiSkillVectorEnv(BaseEnv(n))])
def test_episode_lengths_are_the_simulators_own(make):
    envs = rsl_rl.VecEnv(wrapped(make([5, 5])))
    envs.episode_length_buf = torch.tensor([0, 4])
    assert envs.step(torch.zeros(2, 1))[2].tolist() == [0, 1]
    assert envs.episode_length_buf.tolist() == [1, 0]


def test_random_first_lengths_work_where_the_env_has_lengths():
    torch.manual_seed(0)
    runner = rsl_rl.make_runner(wrapped(Mjlab([50] * 8)), ppo(steps=1))
    runner.learn(1, init_at_random_ep_len=True)
    assert len(runner.env.unwrapped.episode_length_buf.unique()) > 4
    env = rw.make_vec("Pendulum-v1", 4, autoreset_mode="same_step")
    with pytest.raises(ValueError, match="init_at_random_ep_len=False"):
        rsl_rl.make_runner(env, ppo()).learn(1, init_at_random_ep_len=True)


def test_only_images_that_a_model_reads_are_stored_and_actions_can_be_clipped():
    env = wrapped(ManiSkillVectorEnv(BaseEnv([5, 5])))
    envs = rsl_rl.make_runner(env, ppo(), clip_actions=0.5).env
    assert list(envs.step(torch.full((2, 1), 3.0))[0].keys()) == ["policy"]
    assert env.unwrapped.actions.tolist() == [[0.5]] * 2
    camera = rsl_rl.VecEnv(env).get_observations()["camera"]
    torch.testing.assert_close(camera, torch.full((2, 3, 6, 8), 10 / 255))


def test_the_rewards_are_told_the_agents_gamma():
    reward, told = shown(), []
    reward.set_discount = told.append
    rsl_rl.make_runner(wrapped(Mjlab([2]), reward), ppo(gamma=0.997))
    assert told == [0.997]


def novel_runner(folder=None):
    torch.manual_seed(0)
    reward = {"type": "novelty", "every": 2, "update_every": 2, "batch": 4}
    return rsl_rl.make_runner(wrapped(Mjlab([7, 9]), reward), ppo(), folder)


def test_a_reward_learns_in_inference_mode_and_is_saved_with_each_checkpoint(tmp_path):
    first, second = novel_runner(tmp_path), novel_runner()
    first.learn(2)
    first.env.reset()
    (learned,), (fresh,) = rw.terms(first.env), rw.terms(second.env)
    assert str(fresh.state()) != str(learned.state())
    second.load(tmp_path / "model_1.pt", {"actor": True})
    assert fresh.schedule.steps == 0
    second.load(tmp_path / "model_1.pt")
    assert fresh.schedule.steps == 2 * 6 * 2
    torch.testing.assert_close(fresh.state(), learned.state())
    second.learn(1)
    (tmp_path / "model_0.pt").rename(tmp_path / "moved.pt")
    with pytest.warns(UserWarning, match="start from scratch"):
        second.load(tmp_path / "moved.pt")


def scaled(env):
    return gym.wrappers.vector.TransformReward(env, lambda rewards: 2 * rewards)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Mjlab([2]), "Pass what rw.wrap gives"),
        (lambda: rw.make_vec("Pendulum-v1", 2), 'autoreset_mode="same_step"'),
        (lambda: rw.make_vec("CartPole-v1", 2, autoreset_mode="same_step"), "continuous"),
        (lambda: scaled(wrapped(Mjlab([4, 4]), shown(2))), "wrapper has changed"),
    ],
)
def test_what_cannot_work_is_refused(env, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rsl_rl.make_runner(env(), ppo()).learn(1)


def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["rsl_rl_ppo.py", "--iterations", "2", "--num-envs", "8"])
    example = Path(__file__).parents[1] / "docs" / "examples" / "rsl_rl_ppo.py"
    runpy.run_path(str(example), run_name="__main__")
    assert re.search(r"true return -?[\d.]+\n$", capsys.readouterr().out)
