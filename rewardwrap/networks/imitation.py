"""The frame and sequence encoders of BootIfOL (arXiv 2302.06540)."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from rewardwrap.networks.mixed import ExactLinear, exactly

Carry = tuple[Tensor, Tensor]


class Imitation(nn.Module):
    """Embeds Lab frames with one tower for lightness and one for colour, and videos with an LSTM.

    Args:
        size: The side of a frame.
        channels: The channels of a tower's first convolution. Each of the next three doubles them.
        embedding: The width of both kinds of embedding.
    """

    def __init__(self, size: int, channels: int, embedding: int) -> None:
        super().__init__()
        if size < 29 or embedding % 2:
            raise ValueError(
                f"size must be 29 or more and embedding even, got {size}, {embedding}."
            )
        sides = list(itertools.accumulate(range(3), lambda side, _: (side - 3) // 2, initial=size))
        widths = [channels, 2 * channels, 4 * channels, 8 * channels]
        self.size = size
        self.lightness, self.colour = (_tower(n, widths, sides[-1], embedding // 2) for n in (1, 2))
        self.decoder = _decoder(embedding, widths, sides)
        self.lstm = nn.LSTM(embedding, embedding, 2, batch_first=True)
        self.head = ExactLinear(embedding, embedding)
        self.predictor = nn.Sequential(
            ExactLinear(embedding, embedding), nn.ReLU(), ExactLinear(embedding, embedding)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.lstm.flatten_parameters()  # cuDNN needs contiguous weights, and a copy's are not.

    def embed(self, lab: Tensor) -> Tensor:
        """Lab (B, H, W, 3) to float32 (B, embedding): the lightness half, then the colour half."""
        planes = lab.movedim(-1, 1)
        return torch.cat([self.lightness(planes[:, :1]), self.colour(planes[:, 1:])], 1)

    def follow(self, embedded: Tensor, carry: Carry | None = None) -> tuple[Tensor, Carry]:
        """(B, T, embedding) to the embedding of the video so far, at each step."""
        with exactly(embedded):
            outputs, after = self.lstm(embedded, carry)
        return self.head(outputs), after


def _tower(planes: int, widths: list[int], last_side: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, width, kernel in zip([planes, *widths], widths, (5, 5, 5, last_side), strict=False):
        layers += [nn.Conv2d(before, width, kernel, 2), nn.BatchNorm2d(width), nn.LeakyReLU()]
    half = widths[-2]
    layers += [nn.Flatten(), nn.Linear(widths[-1], half), nn.BatchNorm1d(half), nn.LeakyReLU()]
    return nn.Sequential(*layers, ExactLinear(half, outputs))


def _decoder(embedding: int, widths: list[int], sides: list[int]) -> nn.Sequential:
    top = widths[-1]
    layers = [nn.Linear(embedding, top), nn.LeakyReLU(), nn.Linear(top, top), nn.LeakyReLU()]
    layers += [nn.Unflatten(1, (top, 1, 1)), nn.ConvTranspose2d(top, widths[-2], sides[-1])]
    for before, width, side in zip(widths[2::-1], [*widths[1::-1], 3], sides[2::-1], strict=True):
        grow = nn.ConvTranspose2d(before, width, 5, 2, output_padding=(side + 1) % 2)
        layers += [nn.BatchNorm2d(before), nn.LeakyReLU(), grow]
    return nn.Sequential(*layers)
