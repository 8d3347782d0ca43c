"""A network that a reward trains online, during the agent's run."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rewardwrap.training.tensors import as_arrays, optimizer_arrays, restore_optimizer, with_prefix


class OnlineNetwork:
    """A network with its Adam optimizer, which are saved and restored together.

    Args:
        state: What `state` returned, or nothing to start from the network's present weights.
        prefix: The prefix of the weights' names in that state.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        state: Mapping[str, np.ndarray],
        prefix: str = "network/",
    ) -> None:
        self.network: Any = network
        self._prefix = prefix
        if state:
            network.load_state_dict(with_prefix(state, prefix))
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._adam = torch.optim.Adam(trained, learning_rate, fused=True)
        restore_optimizer(self._adam, state)

    def descend(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()

    def state(self, weights_only: bool) -> dict[str, np.ndarray]:
        weights = as_arrays(self.network.state_dict(), self._prefix)
        return weights if weights_only else weights | optimizer_arrays(self._adam)


def seeded(build: Callable[[], Any], seed: int, device: torch.device) -> Any:
    """Builds a network, and initialises it without using the global random generator."""
    with torch.device("meta"):
        network = build()
    network.to_empty(device="cpu").initialise(torch.Generator().manual_seed(seed))
    return network.to(device)
