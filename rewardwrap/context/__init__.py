"""Visual distractions for `context=`: changes of colour, light, camera, background and floor.

Example:
    >>> import rewardwrap as rw
    >>> context = ["colors", rw.context.Camera(strength="easy", drift=True)]
    >>> rw.make("Pendulum-v1", pixels=64, context=context).reset(seed=0)[0].shape
    (3, 64, 64)
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from rewardwrap.context.background import Background
from rewardwrap.context.base import PRESETS, Change, Walk
from rewardwrap.context.colors import Colors, Lighting
from rewardwrap.context.ground import Clutter, Floor
from rewardwrap.context.viewpoint import Camera
from rewardwrap.simulators.scenes import Stage
from rewardwrap.specs import read_spec

__all__ = [
    "Background",
    "Camera",
    "Change",
    "Clutter",
    "Colors",
    "ContextLike",
    "Floor",
    "Lighting",
    "Stage",
    "Walk",
    "build",
]

TYPES: dict[str, type[Change]] = {
    "colors": Colors,
    "lighting": Lighting,
    "camera": Camera,
    "background": Background,
    "floor": Floor,
    "clutter": Clutter,
}

ContextLike = str | Mapping[str, Any] | Change | Sequence[Any]


def build(context: ContextLike) -> list[Change]:
    """Makes new `Change` objects for one env, from a name, a spec, an object or a list of them."""
    if isinstance(context, Change):
        return [copy.deepcopy(context)]
    if isinstance(context, str):
        return build({"type": context})
    if isinstance(context, Sequence):
        return [change for part in context for change in build(part)]
    if not isinstance(context, Mapping):
        raise TypeError(
            f"A context is a name, a spec or an rw.context.Change object, got {context!r}."
        )
    types = {**TYPES, **dict.fromkeys(PRESETS, Background)}
    cls, arguments = read_spec(context, "context", types, types.get, Change)
    if context["type"] not in PRESETS:
        return [cls(**arguments)]
    background = Background(**{"strength": context["type"], **arguments})
    shared: dict[str, Any] = {"strength": background.strength, "drift": background.drift}
    return [background, Camera(**shared), Colors(**shared)]
