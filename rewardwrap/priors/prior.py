"""A fitted flow, as a map between an agent's latents and actions."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from rewardwrap.checks import check_bool
from rewardwrap.extras import require
from rewardwrap.media.files import PathLike
from rewardwrap.priors import data
from rewardwrap.priors.conditions import Layout, join
from rewardwrap.priors.latents import Latents


class Flow:
    """A fitted normalizing flow that decodes the agent's latents into actions.

    A flow keeps no state between steps, so several envs can share one.

    Args:
        model: A folder from `rewardwrap fit prior` or `rw.priors.fit`.
        latent: The agent's action space: "quantile", "bounded", "gaussian", "scaled", "unbounded".
        margin: For "quantile", the probability in each tail that the agent cannot reach. The
            published 0.05 hides rare actions, such as turning round.
        observe: Append the past actions that the flow is conditioned on to the observation.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> episodes = [{"actions": np.sin(np.arange(50) / 5 + phase)} for phase in range(4)]
        >>> flow = rw.priors.Flow(rw.priors.fit(episodes, "priors/waves", chunk=2, steps=2))
        >>> flow.relabel(episodes[0]).shape  # One latent for each chunk of two actions.
        (25, 2)
    """

    def __init__(
        self,
        model: PathLike,
        *,
        latent: str = "quantile",
        margin: float = 0.001,
        observe: bool = False,
    ) -> None:
        require("zuko", "priors")
        from rewardwrap.priors import network

        self.latents, self.observe = Latents(latent, margin), check_bool("observe", observe)
        self.network = network.load(model)
        self.layout: Layout = self.network.layout
        self.size = len(self.network.mean)
        given = {"model": os.fspath(model), "latent": latent, "margin": margin, "observe": observe}
        self.spec = {"type": "flow", **given}

    @property
    def per_env(self) -> dict[str, Any]:
        """The arguments of `Conditions`. A worker gets only these, and not the flow itself."""
        return {"layout": dataclasses.asdict(self.layout), "observe": self.observe}

    def decode(self, latents: Any, conditions: Any = None) -> np.ndarray:
        """Maps latents (B, size) to actions (B, size).

        The latents are clipped to the latent space. The actions are not clipped.
        """
        return self._decode(self.network, *self._checked(latents, conditions))

    def encode(self, actions: Any, conditions: Any = None) -> np.ndarray:
        """Inverts `decode`. An unreachable action gets a latent outside the latent space."""
        normal = self.network.run(self.network.encode, *self._checked(actions, conditions))
        return self.latents.from_normal(normal)

    def examples(self, episode: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns an episode's actions and conditions, for steps 0, chunk, 2 * chunk and so on.

        The episode is padded with its first action at the start, and its last action at the end.

        Args:
            episode: A recording, an .npz file, a dict of its arrays or a Minari episode.
        """
        (found, *others), layout = list(data.episodes(episode)), self.layout
        if others:
            raise ValueError(f"This takes one episode, but got {1 + len(others)}.")
        found.check_actions(layout)
        starts = np.arange(0, len(found.actions), layout.chunk)
        steps = starts[:, None] + np.arange(-layout.history, layout.chunk)
        past, actions = np.split(found.actions.take(steps, 0, mode="clip"), [layout.history], 1)
        parts = [past, found.states(layout)[starts]]
        if layout.image:
            parts.append(np.stack(list(found.images(layout)))[starts])
        return join(actions), join(*parts)

    def relabel(self, episode: Any) -> np.ndarray:
        """Returns the latents that decode to a demo's actions. See `examples` and `encode`."""
        return self.encode(*self.examples(episode))

    def decoder(self, space: Any, rows: int) -> Callable[[Any, np.ndarray], np.ndarray]:
        """Returns a fast `decode` for exactly `rows` envs, which clips actions to `space`."""
        graph = self.network.traced(rows)

        def decode(latents: Any, conditions: np.ndarray) -> np.ndarray:
            if (latents := np.asarray(latents, np.float32)).size != rows * self.size:
                raise ValueError(
                    f"With this prior, an env's action is a latent of {self.size} numbers. For "
                    f"{rows} env(s), got the shape {latents.shape}."
                )
            actions = self._decode(graph, latents.reshape(rows, -1), conditions)
            actions = actions.reshape(rows, *space.shape).astype(space.dtype)
            return np.minimum(np.maximum(actions, space.low), space.high)

        return decode

    def _decode(self, function: Any, latents: np.ndarray, conditions: np.ndarray) -> np.ndarray:
        actions = self.network.run(function, self.latents.to_normal(latents), conditions)
        if not np.isfinite(actions).all():
            cause = "observation" if np.isnan(conditions).any() else "latent"
            raise ValueError(
                f"The prior gave an action that is not finite, because of the {cause}. The latents "
                f"were {latents}. If they hold NaN, the policy has diverged."
            )
        return actions

    def _checked(self, values: Any, conditions: Any) -> tuple[np.ndarray, np.ndarray]:
        values = np.array(values, np.float32, ndmin=2)
        rows, width = len(values), self.layout.width
        conditions = np.array(
            [[]] * rows if conditions is None else conditions, np.float32, ndmin=2
        )
        if values.shape != (rows, self.size) or conditions.shape != (rows, width):
            raise ValueError(
                f"This prior takes (B, {self.size}) with conditions (B, {width}), but got "
                f"{values.shape} and {conditions.shape}. `examples` gives an episode's conditions."
            )
        return values, conditions

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Gymnasium copies an env's arguments once for each wrapper around it.
