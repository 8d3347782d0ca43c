"""The base of VIPER and Diffusion Reward: a tokenizer, and a model of windows of token frames."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from torch import Tensor, nn

from rewardwrap.encoders.transfer import download
from rewardwrap.engine.reward import FittedOptions, Window
from rewardwrap.media.files import PathLike
from rewardwrap.rewards.fitted import Fitted, Model, Runner
from rewardwrap.rewards.tokens import authors


class PredictiveOptions(FittedOptions, total=False):
    """The options of `Predictive`."""

    config: PathLike | None
    task: str | None
    standardise: Any


@dataclass(frozen=True)
class Scoring:
    """A way to score windows of tokens. Each field is an argument of the reward."""

    score: str

    def frames(self, network: Any) -> int:
        """Returns the number of frames in a window. The last one is the frame that is scored."""
        return network.context + (self.score != "entropy")

    def __call__(self, network: Any, windows: Tensor, seeds: Tensor) -> Tensor:
        """Tokens (B, frames, side * side) and seeds (B, 2) to raw scores (B,)."""
        raise NotImplementedError


def window_steps(steps: np.ndarray, frames: int, skip: int) -> np.ndarray:
    """Returns the steps (B, frames) of the windows that end at `steps`.

    A window that would start before the episode repeats its newest frame instead.
    """
    spaced = steps[:, None] - skip * np.arange(frames)[::-1]
    return np.where(spaced[:, :1] < 0, steps[:, None], spaced)


class Predictive(Fitted):
    """Tokenizes each frame once, and keeps the tokens that later windows need."""

    def __init__(
        self,
        build: Callable[..., nn.Module],
        scoring: Scoring,
        runner: Runner,
        /,
        *,
        model: PathLike,
        config: PathLike | None = None,
        task: str | None = None,
        standardise: Any = True,
        **options: Unpack[FittedOptions],
    ) -> None:
        if (checkpoint := authors.find(model)) is not None:
            opened = authors.open_model(checkpoint, config, self.kind, build)
        elif config is not None:
            raise ValueError("config= is only for the authors' checkpoints. Leave it out.")
        else:
            opened = Model.open(model, self.kind, build)
        is_theirs = isinstance(standardise, str | Path) and Path(standardise).suffix == ".yaml"
        if is_theirs != (task is not None) or (checkpoint and standardise is True):
            raise ValueError(
                "For the authors' statistics, give their .yaml file as standardise= and a task= "
                "in it. Their checkpoints hold none. For raw scores, pass standardise=False."
            )
        if task is not None:
            standardise = authors.statistics(standardise, task, asdict(scoring))
        side = opened.sizes["tokenizer"]["size"]
        super().__init__(opened, runner, side, asdict(scoring), standardise=standardise, **options)
        self._scoring = scoring

    def score(self, windows: list[Window], learn: bool) -> Tensor:
        network, rows, seeds = self.network, [], []
        frames = self._scoring.frames(network)
        encoded = download(self.encoded(windows, network.vqgan))
        for window, new in zip(windows, encoded, strict=True):
            memory = window.episode.memory
            tokens = np.vstack([*memory.get("tokens", ()), new])
            scored = np.arange(len(tokens))[-len(window.samples) :]
            rows.append(tokens[window_steps(scored, frames, network.skip)])
            seeds += [(window.episode.seed, sample.step) for sample in window.samples]
            memory["tokens"] = tokens[max(0, len(tokens) - (frames - 1) * network.skip) :]
        return self.runner.map(
            lambda *batch: self._scoring(network, *batch), np.vstack(rows), seeds
        )

    @property
    def span(self) -> int:
        return (self._scoring.frames(self.network) - 1) * self.network.skip + 1

    def score_last(self, clips: Any, steps: np.ndarray) -> Tensor:
        network = self.network
        frames = clips[:, :: network.skip].reshape(-1, *clips.shape[2:])
        tokens = self.runner.map(network.vqgan, frames).unflatten(0, (len(clips), -1))
        seeds = [(0, step) for step in steps.tolist()]
        return self.runner.map(lambda *batch: self._scoring(network, *batch), tokens, seeds)
