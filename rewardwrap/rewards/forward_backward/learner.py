"""Trains the two maps on steps, and values actions with them."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import fraction, positive, whole
from rewardwrap.encoders.transfer import upload
from rewardwrap.engine.reward import State
from rewardwrap.networks.forward_backward import Maps, on_sphere
from rewardwrap.rewards.forward_backward import losses

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True, kw_only=True)
class Training:
    """GenReward's settings, but for `gamma`, which it leaves at 1.

    Attributes:
        batch: Steps in each update that the reward makes by itself.
        capacity: The most steps that it keeps for those.
        tau: How far the target maps move in an update.
        ortho, q: The weights of those two losses.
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
            object.__setattr__(self, name, whole(name, getattr(self, name), minimum))
        positive("learning_rate", self.learning_rate)
        positive("tau", fraction("tau", self.tau))
        for name in ("ortho", "q"):
            positive(name, getattr(self, name) or 1)
        if fraction("gamma", self.gamma) == 1:
            raise ValueError("gamma must be below 1, or the values grow without bound.")


class Learner:
    """A step is one row of floats: state, action, next state, next action, and 1 if terminal.

    Every draw follows from the seed and the number of updates, so a resumed run carries on exactly.
    """

    def __init__(self, features: int, actions: int, training: Training, device: torch.device):
        self.sizes, self._training, self._device = (features, actions), training, device
        with torch.device("meta"):
            self._maps = Maps(features, actions, training.z_dim, training.hidden)
        self._maps.to_empty(device="cpu").initialise(torch.Generator().manual_seed(training.seed))
        self._target = copy.deepcopy(self._maps.to(device)).requires_grad_(False)
        self._adam = torch.optim.Adam(self._maps.parameters(), training.learning_rate, fused=True)
        self.updates = self.seen = 0
        self.forget()

    def forget(self) -> None:
        """Frees the steps that it has kept."""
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
        """The lower head's F(s, z, a) . z, for the z of reaching any of `goals`."""
        z = on_sphere(self._maps.backward(self._tensor(goals)).mean(0))
        forward = self._maps(self._tensor(states), z.expand(len(states), -1), self._tensor(actions))
        return (forward @ z).amin(0)

    def update(self, steps: np.ndarray | None = None) -> dict[str, Tensor]:
        """One step of Adam on `steps`, or on a batch of those kept. Returns the losses."""
        training = self._training
        random = np.random.default_rng([training.seed, self.updates])
        if steps is None:
            steps = self._steps[
                random.integers(min(self.seen, training.capacity), size=training.batch)
            ]
        z = on_sphere(self._tensor(random.standard_normal((len(steps), training.z_dim))))
        parts = self._losses(self._tensor(steps), z)
        total = parts["measure"] + training.ortho * parts["ortho"] + training.q * parts.get("q", 0)
        self._adam.zero_grad()
        total.backward()
        self._adam.step()
        for slow, fast in zip(self._target.parameters(), self._maps.parameters(), strict=True):
            slow.lerp_(fast.detach(), training.tau)
        self.updates += 1
        return {name: loss.detach() for name, loss in {**parts, "total": total}.items()}

    def state(self, weights_only: bool) -> State:
        tensors = self._maps.state_dict(prefix="maps/")
        state = {"sizes": np.array(self.sizes), "updates": np.array(self.updates)}
        if not weights_only:
            tensors |= self._target.state_dict(prefix="target/")
            for index, moments in self._adam.state_dict()["state"].items():
                tensors |= {f"adam/{index}/{name}": moments[name] for name in _MOMENTS}
            state |= {"steps": self._steps[: self.seen], "seen": np.array(self.seen)}
        return state | {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    @classmethod
    def from_state(cls, state: State, training: Training, device: torch.device) -> Self:
        def under(prefix: str) -> dict[str, Tensor]:
            keys = (key for key in state if key.startswith(prefix))
            return {key.removeprefix(prefix): torch.tensor(state[key]) for key in keys}

        features, actions = state["sizes"].tolist()
        learner = cls(features, actions, training, device)
        learner._maps.load_state_dict(under("maps/"))
        learner._target.load_state_dict(under("target/") or under("maps/"))
        adam = learner._adam.state_dict()
        if under("adam/0/"):
            adam["state"] = {i: under(f"adam/{i}/") for i in adam["param_groups"][0]["params"]}
        learner._adam.load_state_dict(adam)
        learner.updates = int(state["updates"])
        if "steps" in state:
            learner._steps, learner.seen = state["steps"], int(state["seen"])
            if len(learner._steps) != min(learner.seen, training.capacity):
                raise ValueError(f"It kept {len(learner._steps)} steps. Set capacity to that.")
        return learner

    def _losses(self, steps: Tensor, z: Tensor) -> dict[str, Tensor]:
        state, action, after, next_action, terminal = steps.split([*self.sizes, *self.sizes, 1], 1)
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

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(np.asarray(array, np.float32), self._device)
