"""Meta-World's tasks, their scripted experts on video, and the one trainer setting for all."""

import functools
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import rewardwrap as rw
from benchmarks.teaching import sac
from rewardwrap.integrations.rollouts import Policy
from rewardwrap.media.images import View
from rewardwrap.media.videos import write_video
from rewardwrap.wrappers.frames import frames_of

CAMERA, VIEW = "corner4", View((256, 256))
REPEAT, EPISODE = 4, 160  # In simulator steps.
STEPS = 25_000  # Of the agent.
TRAINER = {"gamma": 0.95, "tau": 0.01, "n_steps": 3, "alpha": 0.1, "entropy": 0.0}
PLACEMENTS = {"training": 0, "demos": 1, "evaluation": 2}  # Each seed gives 50 of its own.


def make(task: str, placements: str, repeat: int = REPEAT, **options: Any) -> gym.Env:
    return rw.make(
        "metaworld:Meta-World/MT1",
        env_kwargs={"env_name": f"{task}-v3", "seed": PLACEMENTS[placements]},
        action_scale=True,
        action_repeat=repeat,
        episode_length=EPISODE // repeat,
        **options,
    )


def for_agent(env: gym.Env) -> gym.Env:
    """Meta-World's observation in units that a small network can learn from, for every reward."""

    def scaled(state: np.ndarray) -> np.ndarray:
        hand, thing, goal = state[:3], state[4:7], state[36:]
        places = (np.array([hand, thing, goal]) - [0, 0.7, 0.1]) * 5
        gaps = np.array([hand - thing, thing - goal, hand - goal]) * 10
        speeds = (state[:7] - state[18:25]) * [100, 100, 100, 10, 100, 100, 100]
        parts = [places, gaps, np.tanh(3 * gaps[0]), speeds, 4 * state[3] - 2, state[7:11]]
        return np.concatenate(parts, axis=None, dtype=np.float32)

    space = gym.spaces.Box(-np.inf, np.inf, (33,), np.float32)
    return gym.wrappers.TransformObservation(env, scaled, space)


def sb3_settings(steps: int) -> dict[str, Any]:
    """`TRAINER` and the constants of `sac.py`, as arguments of Stable-Baselines3's SAC."""
    return {
        **{key: TRAINER[key] for key in ("gamma", "tau", "n_steps")},
        "ent_coef": f"auto_{TRAINER['alpha']}",
        "target_entropy": 4 * TRAINER["entropy"],
        "learning_rate": sac.RATE,
        "batch_size": sac.BATCH,
        "learning_starts": sac.WARM_UP,
        "buffer_size": steps,
        "policy_kwargs": {"net_arch": [sac.HIDDEN] * 2, "optimizer_kwargs": {"fused": True}},
    }


def expert(task: str) -> Policy:
    from metaworld.policies import ENV_POLICY_MAP

    script = ENV_POLICY_MAP[f"{task}-v3"]()
    return lambda state: script.get_action(np.array(state, float)).clip(-1, 1).astype(np.float32)


def film(task: str, folder: Path, count: int = 10) -> None:
    """H.264 videos of the expert's first successes. Each ends a fifth of a second after success."""
    with make(task, "demos", 1, camera=CAMERA, quality="fast") as env:
        attempts = (_attempt(env, expert(task), seed) for seed in range(5 * count))
        successes = (frames for frames in attempts if frames is not None)
        for number, frames in zip(range(count), successes, strict=False):
            write_video(folder / f"{number}.mp4", frames, 80 / 3)


def _attempt(env: gym.Env, act: Policy, seed: int) -> np.ndarray | None:
    """Every third frame of an episode, or None if the expert fails."""
    state, frames, since_success = env.reset(seed=seed)[0], [], 0
    for step in range(EPISODE):
        if step % 3 == 0:
            frames.append(frames_of(env).frame(VIEW))
            if since_success >= 16:
                break
        state, *_, info = env.step(act(state))
        since_success += bool(since_success or info["success"])
    return np.array(frames) if since_success else None


def success_rate(task: str, policy: Policy, episodes: int = 50) -> float:
    """The part of the episodes, at unseen placements, in which Meta-World reports success."""
    wins = 0
    with for_agent(make(task, "evaluation")) as env:
        for seed in range(episodes):
            observation, won, done = env.reset(seed=seed)[0], False, False
            while not (won or done):
                observation, _, _, done, info = env.step(policy(observation))
                won = info["success"] > 0
            wins += won
    return wins / episodes


def with_quick_resets(env: gym.Env) -> gym.Env:
    """Meta-World spends 500 physics steps of each reset on raising the arm. This remembers them."""
    simulator = env.unwrapped
    simulator.data.time = 1  # As after any episode, so that the first pass is told from the second.
    simulator.init_tcp = simulator.tcp_center
    simulator._reset_hand = functools.partial(_raise_arm, simulator, {})
    return env


def _raise_arm(simulator: Any, states: dict[bytes, np.ndarray]) -> None:
    import mujoco

    model, data, whole = simulator.model, simulator.data, mujoco.mjtState.mjSTATE_INTEGRATION
    if data.time > 0:  # A reset raises the arm twice, and throws the first result away.
        return
    if (placement := model.body_pos.tobytes()) not in states:
        type(simulator)._reset_hand(simulator, 49)
        states[placement] = np.zeros(mujoco.mj_stateSize(model, whole))
        mujoco.mj_getState(model, data, states[placement], whole)
    mujoco.mj_setState(model, data, states[placement], whole)
    type(simulator)._reset_hand(simulator, 1)
