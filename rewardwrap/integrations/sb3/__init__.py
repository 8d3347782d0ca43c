"""Stable-Baselines3: a `VecEnv` with one model for all its envs, and the callback to train with."""

from rewardwrap.extras import require

require("stable_baselines3", "train")

from rewardwrap.integrations.sb3.callback import RewardCallback  # noqa: E402
from rewardwrap.integrations.sb3.making import make_vec_env  # noqa: E402

__all__ = ["RewardCallback", "make_vec_env"]
