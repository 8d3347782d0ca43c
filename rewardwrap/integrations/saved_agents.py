"""Runs a saved Stable-Baselines3 agent with the observations and actions that it was trained on."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.compat.sb3 import was_normalised
from rewardwrap.extras import require
from rewardwrap.integrations.agents import SETTINGS
from rewardwrap.integrations.rollouts import Policy
from rewardwrap.media.files import existing, naming
from rewardwrap.wrappers.actions import ActionScale, bounds_of
from rewardwrap.wrappers.base import Env


def options_trained_with(agent: Path, env_id: str) -> dict[str, Any]:
    """The options of `rw.make` that `rewardwrap train` used for this agent on this env, if any."""
    if not (path := agent.with_name(SETTINGS)).exists():
        return {}
    with naming(path, AttributeError):
        settings = json.loads(path.read_bytes())
        options = settings["options"] if settings.get("env") == env_id else {}
        unused = ("reward", "env_weight", "lag", "watch")
        return {key: value for key, value in options.items() if key not in unused}


def load_policy(path: Path, env: Env, vecnormalize: Path | None = None) -> Policy:
    """The agent's deterministic policy, from `env`'s observations to its actions.

    Args:
        vecnormalize: The saved `VecNormalize`. By default, it is looked for beside the agent.
    """
    agent = _load_agent(existing(path))
    normalise = _normalisation(agent, path, env, vecnormalize)
    rescale = _rescaling(agent.action_space, env)
    return lambda seen: rescale(agent.predict(normalise(seen), deterministic=True)[0][()])


def _load_agent(path: Path) -> Any:
    """Loads an agent. The module of its policy class tells the algorithm well enough to act."""
    sb3 = require("stable_baselines3", "train")
    try:
        with zipfile.ZipFile(path) as file:
            family = json.loads(file.read("data"))["policy_class"]["__module__"].split(".")[1]
    except (zipfile.BadZipFile, KeyError, IndexError) as error:
        raise ValueError(f"{path} is not an agent saved by Stable-Baselines3.") from error
    algorithm = {"sac": sb3.SAC, "td3": sb3.TD3, "dqn": sb3.DQN}.get(family, sb3.PPO)
    return algorithm.load(path, device="cpu", buffer_size=1)


def _normalisation(agent: Any, path: Path, env: Env, statistics: Path | None) -> Policy:
    vec_env = require("stable_baselines3.common.vec_env", "train")
    places = [
        path.with_name("vecnormalize.pkl"),  # RewardCallback's.
        path.with_name(re.sub(r"(\d+_steps)\.zip$", r"vecnormalize_\1.pkl", path.name)),  # SB3's.
        # rl_zoo3 keeps it in a subfolder, with the run's arguments.
        *(found.with_name("vecnormalize.pkl") for found in path.parent.glob("*/args.yml")),
    ]
    statistics = statistics or next((p for p in places if p != path and p.exists()), None)
    if statistics is not None:
        inner = vec_env.DummyVecEnv([lambda: env])
        return vec_env.VecNormalize.load(str(existing(statistics)), inner).normalize_obs
    if was_normalised(agent):
        raise ValueError(
            f"{path} was trained with VecNormalize, and cannot act without its statistics. Give "
            "the file that VecNormalize.save wrote as --vecnormalize."
        )
    return lambda observation: observation


def _rescaling(space: gym.Space[Any], env: Env) -> Policy:
    agent_bounds, env_bounds = bounds_of(space), bounds_of(env.action_space)
    is_same_box = (
        agent_bounds is not None
        and env_bounds is not None
        and np.array_equal(agent_bounds, env_bounds)
    )
    if space == env.action_space or is_same_box:  # A box may differ in its dtype.
        return lambda action: action
    if env_bounds is not None and space == ActionScale(env).action_space:
        return ActionScale(env).action
    raise ValueError(
        f"The agent acts in {space}, but the env in {env.action_space}. Give the --options that "
        "it was trained with."
    )
