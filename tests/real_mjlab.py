"""Real mjlab on Warp's CPU device. `make test-mjlab` runs this file."""

from dataclasses import asdict

import pytest
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.sensor import CameraSensorCfg
from mjlab.tasks.cartpole.cartpole_env_cfg import cartpole_ppo_runner_cfg, cartpole_swingup_env_cfg
from mjlab.tasks.manipulation.mdp import camera_rgb

import rewardwrap as rw
from rewardwrap.integrations import rsl_rl
from rewardwrap.rewards import PerFrame

ACTIONS = torch.ones(2, 1)


@pytest.fixture(scope="module")
def simulator():
    cfg = cartpole_swingup_env_cfg()
    cfg.scene.num_envs, cfg.scene.env_spacing, cfg.decimation, cfg.episode_length_s = 2, 0, 20, 0.59
    cfg.scene.sensors = (CameraSensorCfg("eye", "cartpole/fixed", width=48, height=32),)
    image = ObservationTermCfg(func=camera_rgb, params={"sensor_name": "eye"})
    cfg.observations["camera"] = ObservationGroupCfg({"rgb": image})
    env = ManagerBasedRlEnv(cfg, device="cpu")
    assert env.max_episode_length == 3
    yield env
    env.close()


def wrapped(simulator, auto_reset, every=1):
    seen, simulator.cfg.auto_reset = [], auto_reset

    def score(frames):
        seen.append(frames.clone())
        return torch.ones(len(frames))

    reward = PerFrame(score, every, tensors=True)
    return rw.wrap(simulator, frames_from="camera", reward=reward), seen


def sensor(simulator):
    return simulator.scene["eye"].data.rgb.clone()


def staggered_steps(envs):
    """What the camera shows after two steps, of which the second ends env 1."""
    envs.reset(seed=0)
    envs.episode_length_buf = torch.tensor([0, 1])
    steps = [(envs.step(ACTIONS)[3].tolist(), sensor(envs.unwrapped)) for _ in range(2)]
    (before, first), (after, second) = steps
    assert (before, after) == ([False, False], [False, True])
    assert not any(map(torch.equal, first, second))
    return first, second


def test_without_auto_reset_every_step_is_scored_on_the_sensors_own_bytes(simulator):
    envs, seen = wrapped(simulator, auto_reset=False)
    shown = staggered_steps(envs)
    assert torch.equal(torch.stack(seen), torch.stack(shown))
    envs.reset(env_ids=torch.tensor([1]))
    assert envs.step(ACTIONS)[4]["learned_return"].tolist() == [3, 1]


def test_with_auto_reset_an_ending_step_is_scored_on_the_frame_before(simulator):
    envs, seen = wrapped(simulator, auto_reset=True)
    first, second = staggered_steps(envs)
    assert torch.equal(seen[1], torch.stack([second[0], first[1]]))


def test_its_own_wrapper_for_rsl_rl_takes_the_wrapped_env(simulator):
    envs = RslRlVecEnvWrapper(wrapped(simulator, auto_reset=True)[0])
    assert envs.step(ACTIONS)[1].tolist() == [1, 1]


@pytest.mark.parametrize("auto_reset", [True, False])
def test_its_own_runner_trains_saves_and_resumes(simulator, auto_reset, tmp_path):
    def make_runner():
        cfg = asdict(cartpole_ppo_runner_cfg()) | {"num_steps_per_env": 4, "logger": "tensorboard"}
        envs = wrapped(simulator, auto_reset, every=2)[0]
        return rsl_rl.make_runner(envs, cfg, tmp_path, runner_class=MjlabOnPolicyRunner)

    first, second = make_runner(), make_runner()
    first.learn(1, init_at_random_ep_len=True)
    storage = first.alg.storage
    assert storage.dones.sum() >= 2
    earned = storage.rewards - first.alg.gamma * storage.values * storage.dones
    torch.testing.assert_close(earned, torch.ones(4, 2, 1))
    second.load(str(tmp_path / "model_0.pt"))
    assert rw.terms(second.env)[0].schedule.steps == 8
