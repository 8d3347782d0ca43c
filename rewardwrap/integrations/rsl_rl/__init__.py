"""Trains with rsl_rl on a wrapped vector env or batched simulator."""

from rewardwrap.integrations.rsl_rl.runner import make_runner
from rewardwrap.integrations.rsl_rl.vec_env import VecEnv

__all__ = ["VecEnv", "make_runner"]
