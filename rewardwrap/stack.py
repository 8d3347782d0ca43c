"""The whole stack of wrappers, in order."""

from typing import Any

import dm_env
import gymnasium as gym

from rewardwrap.options import Options
from rewardwrap.shells.controls import engines
from rewardwrap.shells.single import LearnedReward
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv
from rewardwrap.wrappers.actions import ActionRepeat, ActionScale
from rewardwrap.wrappers.base import Env
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.observations import FrameStack, Lab


def wrap(env: Any, **options: Any) -> Any:
    """Wraps a gymnasium or dm_env environment, and returns the same kind. See `Options`."""
    chosen = Options.of(options)
    if isinstance(env, gym.Env):
        return single(env, chosen)
    if isinstance(env, ToDmEnv):
        return ToDmEnv(single(env.env, chosen))
    if isinstance(env, dm_env.Environment) or hasattr(env, "observation_spec"):
        return ToDmEnv(single(FromDmEnv(env), chosen))
    raise TypeError(
        f"Expected a gymnasium or dm_env environment, got {type(env).__name__}. For an id, use "
        "rw.make. For an env of the old `gym`, whose step returns four values, use Shimmy's "
        "adapter: shimmy.GymV21CompatibilityV0(env=env)."
    )


def single(env: Env, options: Options, share: str | None = None) -> Env:
    """Both halves of the stack, around one env."""
    env = per_env(env, options)
    if options.reward is not None:
        env = LearnedReward(env, options.reward, share=share, **options.payment)
    return env if options.seed is None else FirstSeed(env, options.seed)


def per_env(env: Env, options: Options) -> Env:
    """The half of the stack that each env has to itself, from the simulator outwards."""
    changes_steps = options.action_repeat > 1 or options.episode_length is not None
    if engines(env) and (changes_steps or options.reward is not None):
        raise ValueError(
            "This env has a learned reward already, which would not see a repeat, length or reward "
            "added outside it. Give all the options in one call; reward= takes a list."
        )
    if options.action_scale:
        env = ActionScale(env)
    if options.action_repeat > 1:
        env = ActionRepeat(env, options.action_repeat)
    if options.episode_length is not None:
        env = EpisodeLength(env, options.episode_length)
    if options.pixels is not None:
        env = Pixels(env, options.pixels, **options.picture)
    elif options.picture:
        env = Frames(env, **options.picture)
    if options.lab:
        env = Lab(env)
    if options.frame_stack > 1:
        env = FrameStack(env, options.frame_stack)
    return env
