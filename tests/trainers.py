"""Other people's trainers and collectors on our envs. `make test-trainers` runs this file."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
import yaml
from fakes import counted
from levels import PAID, Level, Levels
from sb3_contrib import MaskablePPO
from servers import Command
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, SubprocVectorEnv
from torchrl.data import Composite, Unbounded
from torchrl.envs import GymEnv, GymWrapper, check_env_specs, default_info_dict_reader

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env

ID = "levels:Levels-v0"
RETURNS = np.cumsum(PAID).tolist()

RLLIB = """
import json, sys
from rewardwrap.cli import main
from rewardwrap.integrations.serve.cluster import connected

def make(config):
    import rewardwrap as rw

    return rw.make("levels:PlainLevels-v0", reward=config["reward"])

with connected(None):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.tune import register_env

    register_env("served", make)
    config = (
        PPOConfig()
        .environment("served", env_config={"reward": json.loads(sys.argv[1])})
        .env_runners(num_env_runners=2, num_cpus_per_env_runner=0, sample_timeout_s=300)
        .training(train_batch_size_per_learner=48, minibatch_size=24, num_epochs=1)
    )
    result = config.build_algo().train()
    runners = result["env_runners"]
    returns = [float(runners[f"episode_return_{end}"]) for end in ("min", "max")]
    print(json.dumps([result["fault_tolerance"]["num_healthy_workers"], *returns]))
"""


@pytest.fixture(autouse=True)
def workers_find_the_envs(root, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(root), str(root / "tests")]))


class Still(Policy):
    def forward(self, batch, state=None, **_):
        return Batch(act=np.zeros((len(batch.obs), 1), np.float32))


@pytest.mark.parametrize("vector", [DummyVectorEnv, SubprocVectorEnv])
def test_tianshou_collects_rewards_and_info(vector):
    envs, buffer = vector([lambda: gym.make(ID)] * 2), VectorReplayBuffer(24, 2)
    collector = Collector(Still(envs.action_space[0]), envs, buffer)
    statistics = collector.collect(n_step=24, reset_before_collect=True)
    envs.close()
    assert statistics.returns.tolist() == [21] * 4 and buffer.rew.tolist() == PAID * 4
    assert buffer.info.env_reward.tolist() == [1] * 24
    assert buffer.info.step_rewards[3].tolist() == [1, 2, 3, 4]


TORCHRL = {
    "GymEnv": lambda: GymEnv(ID),
    "GymEnv of 2": lambda: GymEnv(ID, num_envs=2),
    "GymWrapper": lambda: GymWrapper(rw.wrap(Levels(), reward=Level())),
    "GymWrapper of 2, same step": lambda: GymWrapper(
        rw.make_vec(Levels, 2, autoreset_mode="same_step", reward=Level())
    ),
    "GymWrapper of 2, disabled": lambda: GymWrapper(
        rw.make_vec(Levels, 2, autoreset_mode="disabled", reward=Level())
    ),
    "GymWrapper of 2, async": lambda: GymWrapper(
        rw.make_vec(ID, 2, mode="async", autoreset_mode="disabled")
    ),
}


@pytest.mark.parametrize("reader", [None, "named", "automatic"])
@pytest.mark.parametrize("kind", TORCHRL)
def test_torchrl_rolls_out_rewards_and_info(kind, reader):
    env = TORCHRL[kind]()
    if reader == "named":
        keys = ["env_reward", "learned_return"]
        spec = {key: Unbounded(env.batch_size, dtype=torch.float64) for key in keys}
        env.set_info_dict_reader(
            default_info_dict_reader(keys, Composite(spec, shape=env.batch_size))
        )
    elif reader == "automatic" and not env.info_dict_reader:  # In same-step mode, it has one.
        env = env.auto_register_info_dict()
    check_env_specs(env)
    after = env.rollout(12, break_when_any_done=False)["next"]
    env.close()
    assert (after["reward"].reshape(-1, 12) == torch.tensor(PAID * 2)).all()
    if reader:
        # TorchRL's own vector env resets within an episode's last step, and reads the reset's info.
        returns = [*RETURNS[:-1], 0] if kind == "GymEnv of 2" else RETURNS
        assert (after["learned_return"].reshape(-1, 12) == torch.tensor(returns * 2)).all()


def test_torchrl_repeats_actions_itself_when_our_id_refuses_frameskip():
    after = GymEnv(ID, frame_skip=2).rollout(9)["next"]
    assert after["reward"].flatten().tolist() == [0, 10, 11]


def test_minari_records_rewards_and_info(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(
        rw.wrap(gym.make("PlainLevels-v0"), reward=Level()), record_infos=True
    )
    for _ in range(2):
        env.reset()
        for _ in PAID:
            env.step(env.action_space.sample())
    with pytest.warns(UserWarning):  # Of the author and other details that are not given.
        env.create_dataset("levels/random-v0")
    first, second = minari.load_dataset("levels/random-v0")
    assert first.rewards.tolist() == second.rewards.tolist() == PAID
    assert second.infos["learned_return"].tolist() == [0, *RETURNS]
    assert second.infos["reward"]["level"]["paid"].tolist() == [0, *PAID]


@pytest.mark.parametrize("vector", [False, True])
def test_maskable_ppo_sees_the_masks_and_each_steps_reward(vector):
    options = {"reward": Level(), "env_kwargs": {"discrete": True}}
    env = (make_vec_env if vector else rw.make)("PlainLevels-v0", **options)
    agent = MaskablePPO("MlpPolicy", env, n_steps=5, batch_size=5, n_epochs=1, seed=0)
    agent.learn(5, RewardCallback())
    buffer = agent.rollout_buffer
    assert buffer.action_masks.reshape(5, 2)[:, 0].tolist() == [1, 0, 1, 0, 1]
    assert buffer.rewards.flatten().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("where", ["env_wrapper", "vec_env_wrapper"])
def test_rl_zoo3_trains_with_our_wrapper_and_callback(where, tmp_path, demo):
    settings = {
        "policy": "MlpPolicy",
        "n_timesteps": 32,
        "n_steps": 16,
        "batch_size": 16,
        "n_envs": 2,
        "normalize": True,
        where: [{"rewardwrap.wrap": {"reward": demo, "episode_length": 8}}],
        "callback": ["rewardwrap.integrations.sb3.RewardCallback"],
    }
    (tmp_path / "ppo.yml").write_text(yaml.safe_dump({"Pendulum-v1": settings}))
    flags = "--algo ppo --env Pendulum-v1 -c ppo.yml -f logs --eval-freq 16 --eval-episodes 1"
    command = [sys.executable, "-m", "rl_zoo3.train", *flags.split()]
    command += ["--env-kwargs", "render_mode:'rgb_array'"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    run = tmp_path / "logs" / "ppo" / "Pendulum-v1_1"
    assert np.load(run / "evaluations.npz")["ep_lengths"].tolist() == [[8], [8]]
    record = ["record", "Pendulum-v1", "--policy", run / "Pendulum-v1.zip", "--out", tmp_path]
    main([*map(str, record), "--episodes", "1", "--size", "8"])  # It finds the normalisation.
    assert (tmp_path / "episode_000.npz").exists()


def test_async_minigrid_keeps_its_mission():
    envs = rw.make_vec("minigrid:MiniGrid-Empty-5x5-v0", 2, mode="async", reward=Level(every=1))
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(np.zeros(2, int))
    corners = [frame[0, 0, 0] for frame in envs.render()]
    envs.close()
    assert list(observations["mission"]) == ["get to the green goal square"] * 2
    assert rewards.tolist() == corners


def test_two_rllib_env_runners_share_a_served_encoder(demo):
    reward = {"type": "similarity", "image": demo, "every": 4}
    local = rw.score({**reward, "encoder": "pixels"}, counted(6)).sum()
    with Command("pixels") as server:
        assert server.url, server.output
        command = [sys.executable, "-c", RLLIB, json.dumps({**reward, "encoder": server.url})]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=900).stdout
    assert json.loads(output.splitlines()[-1]) == pytest.approx([2, local, local], abs=1e-4)
