"""Keeps training the encoders during a run, with the agent's episodes as the negatives."""

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardwrap.checks import check_bool, check_int, check_positive
from rewardwrap.engine.reward import State
from rewardwrap.networks.mixed import mixed
from rewardwrap.rewards.contrastive import losses
from rewardwrap.rewards.fitted import Model, Runner
from rewardwrap.training.online import OnlineNetwork


@dataclass(frozen=True, kw_only=True)
class Training:
    """BootIfOL's schedule, in agent steps at the paper's action repeat of 2.

    Attributes:
        steps: Training stops after this many steps.
        every: The steps for each update. The updates are made when an episode ends.
        warmup: The episodes to collect before the first update.
        capacity: The most frames of past episodes that are stored.
        sequence_only: Whether the frame encoder stays frozen, as `Embedded` needs.
    """

    steps: int = 375_000
    every: int = 50
    warmup: int = 32
    capacity: int = 50_000
    learning_rate: float = 1e-4
    sequence_only: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("steps", "every", "warmup", "capacity", "seed"):
            object.__setattr__(
                self, name, check_int(name, getattr(self, name), int(name != "seed"))
            )
        check_positive("learning_rate", self.learning_rate)
        check_bool("sequence_only", self.sequence_only)


class Learner:
    """Trains the encoders. Its random draws depend only on the seed and the number of updates."""

    def __init__(self, model: Model, runner: Runner, training: Training, state: State) -> None:
        self._runner, self._training, self._fit = runner, training, model.header["fit"]
        self._online = OnlineNetwork(
            model.unfrozen().to(runner.device), training.learning_rate, state
        )
        self._network = self._online.network
        self.updates, self._episodes, self._steps = map(int, state.get("counts", (0, 0, 0)))
        ends = np.cumsum(state.get("lengths", ()), dtype=int)
        self._pool = deque(np.split(state["frames"], ends[:-1]) if len(ends) else ())

    @property
    def is_done(self) -> bool:
        return self._steps >= self._training.steps

    def copy_of_network(self) -> Any:
        return copy.deepcopy(self._network).eval().requires_grad_(False)

    def learn(self, episode: np.ndarray, demos: Sequence[np.ndarray]) -> None:
        """Takes the frames of a finished episode, and makes the updates that are due."""
        training, before = self._training, self._steps
        self._steps = min(before + len(episode) - 1, training.steps)
        if len(episode) >= losses.SHORTEST:
            self._pool.append(episode)
            self._episodes += 1
        while len(self._pool) > 1 and sum(map(len, self._pool)) > training.capacity:
            self._pool.popleft()
        if self._pool and self._episodes >= training.warmup:
            for _ in range(self._steps // training.every - before // training.every):
                self._update(demos)
        if self.is_done:
            self._pool.clear()

    def state(self, weights_only: bool) -> State:
        state = self._online.state(weights_only)
        state["counts"] = np.array([self.updates, self._episodes, self._steps])
        if self._pool and not weights_only:
            state["frames"] = np.concatenate(self._pool)
            state["lengths"] = np.array([len(episode) for episode in self._pool])
        return state

    def _update(self, demos: Sequence[np.ndarray]) -> None:
        training = self._training
        random = np.random.default_rng([training.seed, self.updates])
        lab = losses.batch(demos, self._pool, self._fit["batch"], self._fit["frames"], random)
        self._network.train(not training.sequence_only).lstm.train()
        with mixed(*self._runner.placement.resolve()):
            lab = lab.to(self._runner.device)
            loss = losses.total(self._network, lab, random, training.sequence_only)
        self._online.descend(loss)
        self.updates += 1
