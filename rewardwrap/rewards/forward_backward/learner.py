"""Trains the forward and backward maps on transitions, and scores actions with them."""

import copy
import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import check_fraction, check_int, check_positive
from rewardwrap.encoders.transfer import upload
from rewardwrap.engine.reward import State
from rewardwrap.networks.forward_backward import Maps, on_sphere
from rewardwrap.rewards.forward_backward import losses
from rewardwrap.training.online import OnlineNetwork, seeded
from rewardwrap.training.tensors import as_arrays, with_prefix


@dataclass(frozen=True, kw_only=True)
class Training:
    """The training settings. The defaults are GenReward's, except that its `gamma` is 1.

    Attributes:
        batch: The transitions in each update that the reward makes by itself.
        capacity: The size of the replay buffer for those updates.
        tau: The Polyak coefficient of the target networks.
        ortho, q: The weights of the orthonormality loss and the Q loss.
    """

    z_dim: int = 64
    hidden: int = 512
    batch: int = 1024
    capacity: int = 100_000
    learning_rate: float = 1e-4
    gamma: float = 0.98
    tau: float = 0.01
    ortho: float = 1.0
    q: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"z_dim": 1, "hidden": 1, "batch": 2, "capacity": self.batch, "seed": 0}
        for name, minimum in least.items():
            object.__setattr__(self, name, check_int(name, getattr(self, name), minimum))
        check_positive("learning_rate", self.learning_rate)
        check_positive("tau", check_fraction("tau", self.tau))
        for name in ("ortho", "q"):
            check_positive(name, getattr(self, name) or 1)
        if check_fraction("gamma", self.gamma) == 1:
            raise ValueError("gamma must be below 1, or the values grow without bound.")


class Learner:
    """Trains on rows of floats: state, action, next state, next action, and 1 if terminal.

    Random draws depend only on the seed and the number of updates, so a run resumes exactly.
    """

    def __init__(
        self, features: int, actions: int, training: Training, device: torch.device, state: State
    ) -> None:
        self.sizes, self._training, self._device = (features, actions), training, device
        build = functools.partial(Maps, features, actions, training.z_dim, training.hidden)
        self._maps = seeded(build, training.seed, device)
        self._online = OnlineNetwork(self._maps, training.learning_rate, state, "maps/")
        self._target = copy.deepcopy(self._maps).requires_grad_(False)
        if target := with_prefix(state, "target/"):
            self._target.load_state_dict(target)
        self.updates = int(state.get("updates", 0))
        # A state that 0.1.0 saved was trained on raw features, and has neither entry.
        self._mean = self._tensor(state.get("feature_mean", np.zeros(features)))
        self._std = self._tensor(state.get("feature_std", np.ones(1)))
        self.forget()
        if "steps" in state:
            self._steps, self.seen = state["steps"], int(state["seen"])
            if len(self._steps) != min(self.seen, training.capacity):
                raise ValueError(f"The saved buffer needs capacity={len(self._steps)}.")

    def forget(self) -> None:
        """Empties the replay buffer."""
        self._steps, self.seen = np.zeros((0, 2 * sum(self.sizes) + 1), np.float32), 0

    def remember(self, step: np.ndarray) -> None:
        slot = self.seen % self._training.capacity
        if slot == len(self._steps):
            room = min(max(slot, 1), self._training.capacity - slot)
            self._steps = np.pad(self._steps, ((0, room), (0, 0)))
        self._steps[slot] = step
        self.seen += 1

    @torch.no_grad()
    def values(self, states: np.ndarray, actions: np.ndarray, goals: np.ndarray) -> Tensor:
        """Returns the minimum of F(s, z, a) . z over both heads. z is the mean B of `goals`."""
        z = on_sphere(self._maps.backward(self._standardised(self._tensor(goals))).mean(0))
        features = self._standardised(self._tensor(states))
        forward = self._maps(features, z.expand(len(states), -1), self._tensor(actions))
        return (forward @ z).amin(0)

    def update(self, steps: np.ndarray | None = None) -> dict[str, Tensor]:
        """Takes one Adam step on `steps`, or on a batch of the buffer. Returns the losses."""
        training = self._training
        random = np.random.default_rng([training.seed, self.updates])
        if steps is None:
            steps = self._steps[
                random.integers(min(self.seen, training.capacity), size=training.batch)
            ]
        if not self.updates:
            self._fit_standardisation(steps[:, : self.sizes[0]])
        z = on_sphere(self._tensor(random.standard_normal((len(steps), training.z_dim))))
        parts = self._losses(self._tensor(steps), z)
        total = parts["measure"] + training.ortho * parts["ortho"] + training.q * parts.get("q", 0)
        self._online.descend(total)
        for slow, fast in zip(self._target.parameters(), self._maps.parameters(), strict=True):
            slow.lerp_(fast.detach(), training.tau)
        self.updates += 1
        return {name: loss.detach() for name, loss in {**parts, "total": total}.items()}

    def state(self, weights_only: bool) -> State:
        state = {"sizes": np.array(self.sizes), "updates": np.array(self.updates)}
        state |= as_arrays({"feature_mean": self._mean, "feature_std": self._std})
        if not weights_only:
            state |= as_arrays(self._target.state_dict(), "target/")
            state |= {"steps": self._steps[: self.seen], "seen": np.array(self.seen)}
        return state | self._online.state(weights_only)

    def _losses(self, steps: Tensor, z: Tensor) -> dict[str, Tensor]:
        state, action, after, next_action, terminal = steps.split([*self.sizes, *self.sizes, 1], 1)
        state, after = self._standardised(state), self._standardised(after)
        future = self._training.gamma * (1 - terminal) * self._target(after, z, next_action)
        target = (future @ self._target.backward(after).T).amin(0)
        forward, backward = self._maps(state, z, action), self._maps.backward(after)
        parts = {
            "measure": losses.measure_loss(forward, backward, target),
            "ortho": losses.orthonormality_loss(backward),
        }
        if self._training.q:
            parts["q"] = losses.q_loss(forward, backward, z, (future * z).sum(-1).amin(0))
        return parts

    def _fit_standardisation(self, features: np.ndarray) -> None:
        """Frames of one scene share most of their features. Unless the mean is removed, B maps
        every frame to nearly the same z, and the reward is a constant.
        """
        std = features.var(0, dtype=float).mean(keepdims=True) ** 0.5
        self._mean, self._std = self._tensor(features.mean(0)), self._tensor(std + (std < 1e-6))

    def _standardised(self, features: Tensor) -> Tensor:
        return (features - self._mean) / self._std

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(np.asarray(array, np.float32), self._device)
