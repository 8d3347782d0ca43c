"""Real ManiSkill on the CPU, where a process holds one env. `make test-simulators` runs this."""

import gymnasium as gym
import mani_skill.envs  # noqa: F401
import numpy as np
import pytest
import torch
from fake_simulators import EXACT, BaseEnv, paid, shown
from mani_skill.utils.wrappers.gymnasium import CPUGymWrapper
from mani_skill.vector.wrappers.gymnasium import ManiSkillVectorEnv
from real_rsl_rl import ppo

import rewardwrap as rw
from rewardwrap.integrations import rsl_rl
from rewardwrap.rewards import PerFrame

CAMERA = ["sensor_data", "base_camera", "rgb"]
ACTIONS = torch.full((1, 8), 0.9)


@pytest.fixture(scope="module")
def bare():
    size = {"width": 32, "height": 32}
    env = gym.make(
        "PushCube-v1",
        obs_mode="rgb",
        render_mode="rgb_array",
        sim_backend="physx_cpu",
        render_backend="cpu",
        max_episode_steps=3,
        sensor_configs=size,
        human_render_camera_configs=size,
    )
    yield env
    env.close()


def recorder(every=1):
    seen = []

    def score(frames):
        seen.extend(frames.clone())
        return torch.ones(len(frames))

    return PerFrame(score, every, tensors=True), seen


def camera_of(observations):
    return observations["sensor_data"]["base_camera"]["rgb"][0].clone()


def own_frames(bare, draw):
    """The frames after each step of the first episode of seed 0, without rewardwrap."""
    bare.reset(seed=0)
    frames = torch.stack([draw(bare.step(ACTIONS)[0]) for _ in range(3)])
    assert len(frames.unique(dim=0)) == 3
    return frames


def test_each_step_is_scored_on_its_own_frame_and_the_last_on_the_final_one(bare):
    expected, (reward, seen) = own_frames(bare, camera_of), recorder(every=2)
    envs = rw.wrap(ManiSkillVectorEnv(bare, record_metrics=True), frames_from=CAMERA, reward=reward)
    envs.reset(seed=0)
    steps = [envs.step(ACTIONS) for _ in range(3)]
    observations, *_, infos = steps[-1]
    assert [step[1].item() for step in steps] == [0, 2, 1]
    assert torch.equal(torch.stack(seen), expected)
    assert not torch.equal(camera_of(observations), expected[-1])
    final = infos["final_info"]
    assert final["learned_return"].item() == 3
    assert final["env_return"].item() == pytest.approx(final["episode"]["return"].item())


def test_without_auto_reset_frames_can_come_from_render(bare):
    expected, (reward, seen) = own_frames(bare, lambda _: bare.render()[0].clone()), recorder()
    envs = rw.wrap(ManiSkillVectorEnv(bare, auto_reset=False), reward=reward)
    envs.reset(seed=0)
    assert [envs.step(ACTIONS)[3].item() for _ in range(3)] == [False, False, True]
    assert torch.equal(torch.stack(seen), expected)
    envs.reset(options={"env_idx": torch.tensor([0])})
    assert envs.step(ACTIONS)[4]["learned_return"].item() == 1


def test_pixels_are_stacked_and_the_final_observation_with_them(bare):
    expected = own_frames(bare, camera_of).permute(0, 3, 1, 2)
    envs = rw.wrap(ManiSkillVectorEnv(bare), frames_from=CAMERA, pixels=32, frame_stack=2)
    envs.reset(seed=0)
    observations, *_, infos = [envs.step(ACTIONS) for _ in range(3)][-1]
    assert torch.equal(infos["final_observation"][0], expected[1:].flatten(0, 1))
    assert torch.equal(observations[0, :3], observations[0, 3:])


def test_its_vector_env_resets_some_of_several_envs():
    """The CPU backend cannot hold two envs, so a fake is beneath the real vector env here."""
    base = BaseEnv([2, 3])
    envs = rw.wrap(ManiSkillVectorEnv(base), frames_from="camera", reward=shown())
    envs.reset()
    assert paid(envs, 6) == EXACT
    paid(envs, 1)
    envs.reset(options={"env_idx": torch.tensor([0])})
    assert paid(envs, 1) == [[41], [22]]
    envs.reset(options={"reset_mask": np.array([False, True])})
    assert paid(envs, 1) == [[42], [31]]


def test_a_bare_env_is_refused_and_both_remedies_work(bare):
    with pytest.raises(TypeError, match="bare ManiSkill env"):
        rw.wrap(bare, reward=recorder()[0])
    expected, (reward, seen) = own_frames(bare, camera_of), recorder()
    env = rw.wrap(CPUGymWrapper(bare), frames_from=CAMERA, reward=reward)
    env.reset(seed=0)
    assert [env.step(ACTIONS[0].numpy())[1] for _ in range(3)] == [1, 1, 1]
    assert torch.equal(torch.stack(seen), expected)


@pytest.mark.parametrize("auto_reset", [True, False])
def test_rsl_rl_trains_on_it(bare, auto_reset):
    envs = ManiSkillVectorEnv(bare, auto_reset=auto_reset, record_metrics=True)
    envs = rw.wrap(envs, frames_from=CAMERA, reward=recorder(every=2)[0])
    groups = {model: ["agent/qpos", "extra/tcp_pose"] for model in ("actor", "critic")}
    runner = rsl_rl.make_runner(envs, {**ppo(steps=8), "obs_groups": groups})
    runner.learn(1, init_at_random_ep_len=True)
    storage = runner.alg.storage
    assert runner.env.max_episode_length == 3
    assert storage.dones.sum() >= 2
    earned = storage.rewards - 0.9 * storage.values * storage.dones
    torch.testing.assert_close(earned, torch.ones(8, 1, 1))
    log = runner.env.step(ACTIONS)[3]["log"]
    assert (log["learned_return"], log["success_once"]) == (3, 0)
    assert log["env_return"].item() == pytest.approx(log["return"].item())
