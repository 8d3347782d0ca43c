"""The reward classes. Each is imported only when it is first used.

A reward is given to `reward=` as an object, or as a spec: a dict of its "type" and arguments.

Example:
    >>> import rewardwrap as rw
    >>> rw.rewards.build({"type": "success", "key": "is_success", "weight": 10})
    [Success(weight=10.0)]
"""

import importlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rewardwrap.checks import check_choice
from rewardwrap.engine.reward import Batch, Episode, Reward, Window
from rewardwrap.rewards.fitting import fit
from rewardwrap.rewards.functions import PerClip, PerFrame
from rewardwrap.specs import read_spec

if TYPE_CHECKING:
    from rewardwrap.rewards.contrastive import Contrastive
    from rewardwrap.rewards.diffusion import Diffusion
    from rewardwrap.rewards.distill import Distilled
    from rewardwrap.rewards.forward_backward import ForwardBackward
    from rewardwrap.rewards.genrl import GenRL
    from rewardwrap.rewards.novelty import Novelty
    from rewardwrap.rewards.progress import Progress
    from rewardwrap.rewards.robometer import Robometer
    from rewardwrap.rewards.similarity import Similarity
    from rewardwrap.rewards.success import Success
    from rewardwrap.rewards.tracking import Tracking
    from rewardwrap.rewards.viper import Viper
    from rewardwrap.rewards.vlm import VLM

__all__ = [
    "TYPES",
    "VLM",
    "Batch",
    "Contrastive",
    "Diffusion",
    "Distilled",
    "Episode",
    "ForwardBackward",
    "GenRL",
    "Novelty",
    "PerClip",
    "PerFrame",
    "Progress",
    "Reward",
    "RewardLike",
    "Robometer",
    "Similarity",
    "Success",
    "Tracking",
    "Viper",
    "Window",
    "build",
    "fit",
]

TYPES = {
    "progress": "Progress",
    "similarity": "Similarity",
    "tracking": "Tracking",
    "success": "Success",
    "forward_backward": "ForwardBackward",
    "robometer": "Robometer",
    "vlm": "VLM",
    "viper": "Viper",
    "diffusion": "Diffusion",
    "novelty": "Novelty",
    "contrastive": "Contrastive",
    "genrl": "GenRL",
}
"""A spec's "type" is the name of a module here, and this is the name of the class in it."""

RewardLike = str | os.PathLike[str] | Mapping[str, Any] | Reward | Sequence[Any]


def build(reward: RewardLike) -> list[Reward]:
    """Makes the reward objects for a demo's path, a spec, a reward object or a list of them.

    The paths in a list are demos of one task, so together they make one `progress` reward.

    Raises:
        TypeError: If a part of `reward` is none of these.
        ValueError: If a spec has an unknown type or argument, or two rewards have the same name.
    """
    is_list = isinstance(reward, Sequence) and not isinstance(reward, str)
    parts: list[Any] = list(reward) if is_list else [reward]  # type: ignore[arg-type]
    demos = [part for part in parts if isinstance(part, str | os.PathLike)]
    parts = [part for part in parts if not isinstance(part, str | os.PathLike)]
    for demo in demos:
        _refuse_sentence(demo)
    if demos:
        parts.insert(0, {"type": "progress", "demo": demos})
    terms = [part if isinstance(part, Reward) else _from_spec(part) for part in parts]
    names = [term.name for term in terms]
    if not names:
        raise ValueError("reward is an empty list. For the env's own reward, pass reward=None.")
    if len(set(names)) < len(names):
        raise ValueError(f"Rewards need different names, got {names}. Give each a name=.")
    for term in terms:
        if term.schedule.statistics is not None:
            term.schedule.statistics.check(term.settings)
    return terms


def _refuse_sentence(demo: str | os.PathLike[str]) -> None:
    """Raises if a missing path looks like a sentence: a space, but no folder, suffix or glob."""
    if not isinstance(demo, str) or os.path.exists(demo):
        return
    if " " in demo.strip() and not re.search(r"[/\\*\[]|\.\w+$", demo):
        goal = "question" if demo.rstrip().endswith("?") else "text"
        spec = {"type": "vlm", goal: demo}
        raise FileNotFoundError(
            f"There is no file or folder {demo!r}. A string is taken as the path of a demo. To "
            f"reward a sentence, pass reward={spec}, which asks a "
            'vision-language model. The "similarity" type with "text" is cheaper, and weaker.'
        )


def _from_spec(spec: Any) -> Reward:
    if not isinstance(spec, Mapping):
        raise TypeError(
            f"A reward is a demo's path, a spec or a Reward, got {type(spec).__name__}. Put a "
            "function in rw.rewards.PerFrame, and an array in {'type': 'progress', 'demo': array}."
        )
    distill, spec = spec.get("distill"), {key: spec[key] for key in spec if key != "distill"}
    cls, arguments = read_spec(spec, "reward", TYPES, lambda kind: __getattr__(TYPES[kind]), Reward)
    reward: Reward = cls(**arguments)
    if distill is None:
        return reward
    options = distill if isinstance(distill, Mapping) else {"share": distill}
    for key in options:
        check_choice("distill option", key, ("share", "min_agreement", "seed"))
    return __getattr__("Distilled")(reward, **options)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for module, class_name in {**TYPES, "distill": "Distilled"}.items():
        if class_name == name:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
