"""VIPER (arXiv 2305.14343): how likely a model of expert videos finds each frame."""

from dataclasses import dataclass
from typing import Any, Unpack

from torch import Tensor

from rewardwrap.checks import check_choice
from rewardwrap.encoders.placement import Placement
from rewardwrap.media.files import PathLike
from rewardwrap.networks.videogpt import VideoGPT
from rewardwrap.rewards.fitted import Runner
from rewardwrap.rewards.tokens import Predictive, PredictiveOptions, Scoring

SCORES = ("likelihood", "joint", "entropy")


@dataclass(frozen=True)
class ViperScoring(Scoring):
    def __call__(self, network: Any, windows: Tensor, seeds: Tensor) -> Tensor:
        tokens = windows.flatten(1)
        last = tokens.shape[1] if self.score == "joint" else windows.shape[2]
        logs = network(tokens, last)
        if self.score == "entropy":
            return (logs.exp() * logs).sum((1, 2))
        return logs.gather(2, tokens[:, -last:, None]).sum((1, 2))


class Viper(Predictive):
    """Pays the log-likelihood of each frame's tokens, given the frames before it.

    Args:
        model: A folder from `rewardwrap fit viper`, or the authors' `videogpt.pt`.
        score: "likelihood" of the newest frame, "joint" of its whole window, or minus the
            "entropy" of the predictions for the newest frame.
        standardise: By default, with the model's scores on the videos that it was fitted to.
        config, task: For the authors' files: their config, and the task in their statistics.
    """

    kind = "viper"

    def __init__(
        self,
        model: PathLike,
        *,
        score: str = "likelihood",
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Unpack[PredictiveOptions],
    ) -> None:
        runner = Runner(Placement(device, precision), batch_size)
        scoring = ViperScoring(check_choice("score", score, SCORES))
        super().__init__(VideoGPT, scoring, runner, model=model, **options)
