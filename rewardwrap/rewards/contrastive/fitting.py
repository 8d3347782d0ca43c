"""Fits BootIfOL's encoders to separate expert videos from other videos."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import check_int
from rewardwrap.demos import find_demos, find_videos
from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Videos
from rewardwrap.networks.imitation import Imitation
from rewardwrap.rewards.contrastive import losses
from rewardwrap.rewards.contrastive.embedding import SCORES, embed_videos, likeness
from rewardwrap.rewards.fitted import Runner, summary
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Task, split, train
from rewardwrap.training.models import save_model, workspace
from rewardwrap.training.recipes import Recipe, check_sizes, choose

_STATISTICS_VIDEOS = 32


@dataclass(frozen=True, kw_only=True)
class ContrastiveRecipe(Recipe):
    """A batch has `batch` expert videos and `batch` negatives, of up to `frames` frames each."""

    frames: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("batch", self.batch, minimum=2)
        object.__setattr__(self, "frames", check_int("frames", self.frames, losses.SHORTEST))


PRESETS = {
    "small": ContrastiveRecipe(
        network={"size": 64, "channels": 8, "embedding": 64},
        steps=800,
        batch=4,
        frames=24,
        learning_rate=2e-3,
    ),
    "published": ContrastiveRecipe(
        network={"size": 64, "channels": 64, "embedding": 128},
        steps=8000,
        batch=16,
        frames=61,
        learning_rate=1e-4,
    ),
}


class Contrast(Task):
    def __init__(self, experts: Episodes, others: Episodes, recipe: ContrastiveRecipe) -> None:
        super().__init__()
        self.experts, self.recipe, self.net = experts, recipe, Imitation(**recipe.network)
        fitting, held_out = split(len(others), recipe.validation, recipe.seed)
        self.others = {True: [others[i] for i in fitting], False: [others[i] for i in held_out]}

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        sides = [self.experts[i] for i in episodes], self.others[self.training] or self.others[True]
        lab = losses.batch(*sides, self.recipe.batch, self.recipe.frames, random)
        return losses.total(self.net, lab.to(self.device), random)


def fit(data: Videos, out: PathLike, negatives: Videos | None = None, **settings: Any) -> None:
    recipe = choose(PRESETS, settings)
    side = check_sizes(Imitation, **recipe.network).size
    if negatives is None:
        raise ValueError(
            "contrastive also needs negatives: videos of a non-expert policy. "
            "`rewardwrap record ENV --out FOLDER` records a random policy."
        )
    sources = [find_demos(data, one_task=False), find_videos(negatives)]
    if len(sources[0]) < 2:
        raise ValueError("contrastive pairs one expert video with another. Give two or more.")
    with workspace(out) as work:
        experts, others = (
            Episodes.of_videos(v, (side, side), work, losses.SHORTEST) for v in sources
        )
        path, identity = work / "contrastive.safetensors", [experts.checksum, others.checksum]
        task = train(
            lambda: Contrast(experts, others, recipe), len(experts), recipe, path, identity
        )
        statistics = _statistics(task.net, experts, Runner(recipe.placement, 64))
        header = {"network": recipe.network, "fit": asdict(recipe), "statistics": statistics}
        save_model(out, "contrastive", task.net.state_dict(), header)


def _statistics(network: Imitation, experts: Episodes, runner: Runner) -> list[dict[str, Any]]:
    """Scores a sample of the expert videos, each with the next video as its demo."""
    chosen = np.random.default_rng(0).permutation(len(experts))[:_STATISTICS_VIDEOS]
    embedded = embed_videos(network, runner, [experts[index] for index in chosen])
    trials = list(zip(embedded, embedded.roll(1, 0), experts.lengths[chosen], strict=True))
    found = []
    for score in SCORES:
        values = [likeness(score, own[1:n], demo[None], np.arange(1, n)) for own, demo, n in trials]
        found += summary(torch.cat(values).cpu(), {"score": score})
    return found
