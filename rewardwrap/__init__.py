"""Composable gymnasium and dm_env wrappers, with rewards computed from what the env looks like."""

from rewardwrap import context, priors, rewards
from rewardwrap.media.recordings import Recording
from rewardwrap.offline import fit_statistics, score
from rewardwrap.options import Options
from rewardwrap.priors.wrappers import FlowPrior
from rewardwrap.registry import make, make_vec, register, register_suite
from rewardwrap.saved_specs import load_spec
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv
from rewardwrap.stack import wrap
from rewardwrap.state import disable, enable, freeze, load, save, sync, terms
from rewardwrap.wrappers.actions import ActionChunk, ActionDtype, ActionRepeat, ActionScale
from rewardwrap.wrappers.embedded import Embedded, VectorEmbedded
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.holding import ActionHold, EzGreedy
from rewardwrap.wrappers.observations import FrameStack, Lab
from rewardwrap.wrappers.reward import LearnedReward

__version__ = "0.2.0"
__all__ = [
    "ActionChunk",
    "ActionDtype",
    "ActionHold",
    "ActionRepeat",
    "ActionScale",
    "Embedded",
    "EpisodeLength",
    "EzGreedy",
    "FirstSeed",
    "FlowPrior",
    "FrameStack",
    "Frames",
    "FromDmEnv",
    "Lab",
    "LearnedReward",
    "Options",
    "Pixels",
    "Recording",
    "ToDmEnv",
    "VectorEmbedded",
    "context",
    "disable",
    "enable",
    "fit_statistics",
    "freeze",
    "load",
    "load_spec",
    "make",
    "make_vec",
    "priors",
    "register",
    "rewards",
    "save",
    "score",
    "sync",
    "terms",
    "wrap",
]

register_suite()
