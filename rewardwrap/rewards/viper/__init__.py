"""VIPER (arXiv 2305.14343): the likelihood of each frame under a model of expert videos."""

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
    """Rewards the log-likelihood of each frame's tokens, given the frames before it.

    Args:
        model: A folder from `rewardwrap fit viper`, or a `videogpt.pt` of Diffusion Reward's code.
        score: "likelihood" scores the newest frame, and "joint" the whole window of frames.
            "entropy" is the negative entropy of the predictions for the newest frame.
        device, precision, batch_size: How the model runs, as for `Similarity`.
        **options: The options of `Reward`, and two for a checkpoint of the authors: `config` is
            its Hydra config, and `task` names the entry of their statistics. By default,
            `standardise` uses the model's scores on its training videos.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> model = rw.rewards.fit("viper", demo, "runs/viper", steps=2)  # A real fit omits steps.
        >>> env = rw.make("Pendulum-v1", reward=rw.rewards.Viper(model, every=50))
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
