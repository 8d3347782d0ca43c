"""Composable gymnasium and dm_env wrappers, with rewards computed from what the env looks like."""

from rewardwrap import context, priors, rewards
from rewardwrap.media.recordings import Recording
from rewardwrap.options import Options
from rewardwrap.registry import make, make_vec, register, register_suite
from rewardwrap.shells.controls import disable, enable, freeze, load, save, sync, terms
from rewardwrap.shells.decoding import FlowPrior
from rewardwrap.shells.embedded import Embedded, VectorEmbedded
from rewardwrap.shells.offline import fit_statistics, score
from rewardwrap.shells.single import LearnedReward
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv
from rewardwrap.stack import wrap
from rewardwrap.wrappers.actions import ActionChunk, ActionDtype, ActionRepeat, ActionScale
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.holding import ActionHold, EzGreedy
from rewardwrap.wrappers.observations import FrameStack, Lab

__version__ = "0.1.0"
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
