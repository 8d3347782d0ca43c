"""Action priors, and how specs become them. Torch is imported only once a flow is asked for."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewardwrap.extras import require
from rewardwrap.media.files import PathLike
from rewardwrap.priors.prior import Flow
from rewardwrap.specs import read_spec
from rewardwrap.wrappers.actions import ActionChunk
from rewardwrap.wrappers.holding import ActionHold, EzGreedy

__all__ = ["Flow", "PriorLike", "build", "fit"]

PriorLike = PathLike | Mapping[str, Any] | Flow
TYPES: dict[str, type] = {
    "flow": Flow,
    "chunk": ActionChunk,
    "hold": ActionHold,
    "ez_greedy": EzGreedy,
}


def build(prior: PriorLike) -> Flow | dict[str, Any]:
    """The flow that a folder, a spec or an object stands for, or else the checked spec."""
    if isinstance(prior, Flow):
        return prior
    if isinstance(prior, str) and prior in TYPES and not Path(prior).exists():
        return build({"type": prior})
    if isinstance(prior, str | os.PathLike):
        return Flow(prior)
    if not isinstance(prior, Mapping):
        raise TypeError(
            f"action_prior is one flow's folder, spec or rw.priors.Flow object, got {prior!r}."
        )
    cls, arguments = read_spec(prior, "action_prior", TYPES, TYPES.get)
    if "training" in arguments:
        raise ValueError("training= is an option of rw.wrap. Give it there, and not to the prior.")
    if cls is Flow and "model" not in arguments:
        raise ValueError('A flow needs "model": the folder from `rewardwrap fit prior`.')
    return Flow(**arguments) if cls is Flow else dict(prior)


def fit(data: Any, out: PathLike, **settings: Any) -> Path:
    """Fits a flow to episodes, and saves it in the folder `out`. See `fitting.PriorSettings`."""
    require("zuko", "priors")
    return importlib.import_module(f"{__name__}.fitting").fit(data, out, **settings)
