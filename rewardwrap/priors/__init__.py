"""Action priors: normalizing flows over actions, and temporally extended exploration.

Torch is imported only when a flow is used.

Example:
    >>> import rewardwrap as rw
    >>> rw.make("Pendulum-v1", action_prior={"type": "chunk", "steps": 4}).action_space.shape
    (4,)
"""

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
    """Returns the `Flow` for a flow's folder, spec or object. Other specs are only checked."""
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
    """Fits a normalizing flow to the actions of earlier episodes.

    Args:
        data: Recordings, .npz files, dicts of arrays with "actions", or a Minari dataset.
        out: The folder in which to save the flow.
        **settings: The fields of `priors.fitting.PriorSettings`, such as `condition`, `chunk` and
            `steps`, or a `preset`.

    Returns:
        The folder, for `action_prior=`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> episodes = [{"actions": np.sin(np.arange(50) / 5 + phase)} for phase in range(4)]
        >>> folder = rw.priors.fit(episodes, "priors/waves", chunk=2, steps=2)
        >>> rw.make("Pendulum-v1", action_scale=True, action_prior=folder).action_space.shape
        (2,)
    """
    require("zuko", "priors")
    return importlib.import_module(f"{__name__}.fitting").fit(data, out, **settings)
