"""Fits a model of tokens: first the tokenizer, then the model, then its reward statistics."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rewardwrap.demos import find_demos
from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Videos
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.networks.vqgan import Tokenizer
from rewardwrap.rewards.fitted import Runner, summary
from rewardwrap.rewards.tokens import Scoring, authors, tokenizer, window_steps
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Task, train
from rewardwrap.training.models import describe_model, read_weights, save_model, workspace
from rewardwrap.training.recipes import Recipe, check_sizes, choose
from rewardwrap.training.tensors import checksum

_SHARED = ("preset", "steps", "seed", "validation", "device", "precision")
_STATISTICS_STEPS = 1000


class Predict(Task):
    """A training task on windows of tokens. `net` is the network that is saved."""

    net: Any
    betas: tuple[float, float]
    decay: float

    def __init__(self, net: nn.Module, tokens: Episodes, batch: int) -> None:
        super().__init__()
        self.net, self.tokens, self.batch = net, tokens, batch

    def optimizer(self) -> torch.optim.Optimizer:
        layers = [
            m.weight for m in self.modules() if isinstance(m, nn.Linear) and m.weight.requires_grad
        ]
        rest = [p for p in self.parameters() if p.requires_grad and all(p is not w for w in layers)]
        groups: Any = [{"params": layers, "weight_decay": self.decay}, {"params": rest}]
        return torch.optim.AdamW(groups, betas=self.betas, weight_decay=0, fused=True)

    def windows(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        """Samples a batch of windows, (batch, context + 1, side * side)."""
        offsets = self.net.skip * np.arange(self.net.context + 1)
        chosen, starts = self.tokens.draw(episodes, self.batch, random, offsets[-1] + 1)
        rows = self.tokens.at(chosen, starts[:, None] + offsets)
        return torch.as_tensor(rows, device=self.device)


def fit_predictor(
    kind: str,
    build: Callable[..., nn.Module],
    task: type[Predict],
    presets: Mapping[str, Recipe],
    scorings: Sequence[Scoring],
    data: Videos,
    out: PathLike,
    settings: dict[str, Any],
) -> None:
    """`settings["tokenizer"]` is a model whose tokenizer is reused, or settings for a new one."""
    source = settings.pop("tokenizer", {})
    recipe = choose(presets, settings)
    if isinstance(source, Mapping):
        shared = {key: settings[key] for key in _SHARED if key in settings}
        own = choose(tokenizer.PRESETS, {**shared, **source})
        ready, sizes = None, {**recipe.network, "tokenizer": own.network}
    else:
        ready, layout = _read_tokenizer(source)
        sizes = {**recipe.network, "tokenizer": layout}
    empty = check_sizes(build, **sizes)
    runner, side = Runner(recipe.placement, 32), empty.vqgan.size
    with workspace(out) as work:
        frames = Episodes.of_videos(
            find_demos(data, one_task=False), (side, side), work, empty.context * empty.skip + 1
        )
        if ready is None:
            fitted = tokenizer.fitted(frames, own, work).state_dict()
            ready = Checkpoint(work, fitted).part(*Tokenizer.PARTS)
        encode = ready.into(lambda: Tokenizer(**sizes["tokenizer"])).to(runner.device)
        tokens = frames.mapped(lambda some: runner.map(encode, some).cpu().numpy(), "tokenizing")

        def begin() -> Predict:
            network: Any = build(**sizes)
            network.vqgan.load_state_dict(ready)
            return task(network, tokens, recipe.batch)

        identity = [frames.checksum, checksum(ready)]
        network = train(begin, len(tokens), recipe, work / f"{kind}.safetensors", identity).net
        statistics = [e for each in scorings for e in _statistics(network, tokens, each, runner)]
        header = {"network": sizes, "fit": asdict(recipe), "statistics": statistics}
        save_model(out, kind, network.state_dict(), header)


def _read_tokenizer(source: PathLike) -> tuple[Checkpoint, dict[str, Any]]:
    if (checkpoint := authors.find(source)) is not None:
        return authors.tokenizer(checkpoint)
    path, header = describe_model(source, "tokenizer", "viper", "diffusion")
    if header["kind"] == "tokenizer":
        return read_weights(path).part(*Tokenizer.PARTS), header["network"]
    return read_weights(path).part("vqgan.", strip="vqgan."), header["network"]["tokenizer"]


def _statistics(
    network: Any, tokens: Episodes, scoring: Scoring, runner: Runner
) -> list[dict[str, Any]]:
    """Returns the statistics of the scores of all steps, or of a sample if there are many."""
    paid = np.delete(np.arange(len(tokens.rows)), tokens.starts)
    rows = np.random.default_rng(0).permutation(paid)[:_STATISTICS_STEPS]
    episodes = np.searchsorted(tokens.starts, rows, "right") - 1
    steps = rows - tokens.starts[episodes]
    windows = tokens.at(episodes, window_steps(steps, scoring.frames(network), network.skip))
    values = runner.map(functools.partial(scoring, network), windows, np.c_[episodes, steps])
    return summary(values.cpu(), asdict(scoring))
