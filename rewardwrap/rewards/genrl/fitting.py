"""Fits GenRL's autoencoder, connector and aligner, one after another. No text is needed."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap import encoders
from rewardwrap.checks import check_int
from rewardwrap.demos import find_videos
from rewardwrap.media.files import PathLike
from rewardwrap.media.images import View
from rewardwrap.media.videos import Videos
from rewardwrap.networks.genrl import SIDE, Aligner, Autoencoder, Connector, LatentModel, sample
from rewardwrap.rewards.fitted import Runner, summary
from rewardwrap.rewards.genrl import HORIZON
from rewardwrap.rewards.genrl.clips import embed_runs, pick_runs
from rewardwrap.rewards.genrl.prompts import latents_of, target_of
from rewardwrap.rewards.genrl.scores import SCORES, causal, table
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Task, train
from rewardwrap.training.models import save_model, workspace
from rewardwrap.training.recipes import Recipe, check_sizes, choose
from rewardwrap.wrappers.base import to_json_types

_IMAGE_CLIP, _BACKGROUND_FRAMES, _STATISTICS_RUNS = 8, 512, 64


@dataclass(frozen=True, kw_only=True)
class GenRLRecipe(Recipe):
    """The connector trains on up to `runs` sequences of `frames` frames, rounded up to clips."""

    runs: int
    frames: int

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("runs", "frames"):
            object.__setattr__(self, name, check_int(name, getattr(self, name), minimum=2))


PRESETS = {
    "small": GenRLRecipe(
        network={"channels": 16, "variables": 16, "classes": 16, "hidden": 256},
        steps=2000,
        runs=200,
        frames=16,
    ),
    "published": GenRLRecipe(
        network={"channels": 48, "variables": 32, "classes": 32, "hidden": 1024},
        steps=500_000,
        batch=48,
        learning_rate=1e-4,
        runs=1_000_000,
        frames=48,
    ),
}


class Reconstruct(Task):
    """Trains the autoencoder. Predicting only the mean frame gives a loss of 1."""

    def __init__(self, frames: Episodes, recipe: Recipe) -> None:
        super().__init__()
        self.frames, self.batch, self.net = frames, recipe.batch, Autoencoder(**recipe.network)
        some = frames.rows[torch.randint(len(frames.rows), (_BACKGROUND_FRAMES,)).numpy()]
        self.net.background.copy_(torch.tensor(some.mean(0) / 255))
        self.net.spread.fill_(max(some.var(0).mean() ** 0.5, 1) / 255)

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        rows = self.frames.at(*self.frames.draw(episodes, self.batch, random))
        frames = torch.as_tensor(rows, device=self.device)
        logs = self.net(frames)
        rebuilt = self.net.decode(self.net.project(sample(logs).flatten(1)))
        from_uniform = (logs.exp() * (logs + math.log(logs.shape[-1]))).sum()
        errors = (rebuilt - frames / 255) / self.net.spread
        return (errors.square().sum() + from_uniform) / frames.numel()


class _FromRuns(Task):
    """A task on sequences. Row i of `latents` and of `embeddings` belong to the same sequence."""

    def __init__(self, latents: Episodes, embeddings: np.ndarray, recipe: Recipe) -> None:
        super().__init__()
        self.latents, self.embeddings, self.batch = latents, embeddings, recipe.batch

    def draw(self, episodes: np.ndarray, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        chosen, runs = self.latents.draw(episodes, self.batch, random)
        rows = self.latents.starts[chosen] + runs
        logs, clips = (
            torch.tensor(a[rows], device=self.device) for a in (self.latents.rows, self.embeddings)
        )
        return logs, clips


class Connect(_FromRuns):
    def __init__(self, latents: Episodes, embeddings: np.ndarray, recipe: Recipe) -> None:
        super().__init__(latents, embeddings, recipe)
        sizes = {name: recipe.network[name] for name in ("variables", "classes", "hidden")}
        self.net = Connector(**sizes, embedding=embeddings.shape[-1])
        centre = embeddings.mean((0, 1))
        self.net.centre.copy_(torch.tensor(centre))
        self.net.spread.fill_(max(float((embeddings - centre).std()), 1e-4))

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        """A sequence may start at any of its clips, so that the initial state fits every clip."""
        logs, clips = self.draw(episodes, random)
        clip = logs.shape[1] // clips.shape[1]
        first = clip * random.integers(clips.shape[1])
        logs, embeddings = logs[:, first:], clips.repeat_interleave(clip, 1)[:, first:]
        return (logs.exp() * (logs - self.net(embeddings, sample(logs)))).sum((2, 3)).mean()


class Align(_FromRuns):
    def __init__(self, latents: Episodes, embeddings: np.ndarray, recipe: Recipe) -> None:
        super().__init__(latents, embeddings, recipe)
        self.net = Aligner(embeddings.shape[-1])

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        clean = self.draw(episodes, random)[1].flatten(0, 1)
        noisy = F.normalize(clean + F.normalize(torch.randn_like(clean), dim=1), dim=1)
        return 1 - (self.net(noisy) * clean).sum(1).mean()


def fit(
    data: Videos, out: PathLike, encoder: encoders.EncoderLike = "xclip", **settings: Any
) -> None:
    recipe = choose(PRESETS, settings)
    if recipe.network["classes"] < 2:
        raise ValueError("classes must be at least 2, or a latent holds nothing.")
    embedder = encoders.load(encoder, device=recipe.device, precision=recipe.precision)
    clip = embedder.frames if embedder.frames > 1 else _IMAGE_CLIP
    embedder.view(View(), clip)
    clips, videos, spec = math.ceil(recipe.frames / clip), find_videos(data), _as_spec(encoder)
    runner = Runner(recipe.placement, 64)
    with workspace(out) as work:
        frames = Episodes.of_videos(videos, (SIDE, SIDE), work, clips * clip)
        identity = [frames.checksum, spec, clip]
        path = work / "autoencoder.safetensors"
        autoencoder = train(
            lambda: Reconstruct(frames, recipe), len(frames), recipe, path, identity
        ).net

        runs = pick_runs(frames.lengths, clips * clip, recipe.runs, recipe.seed)
        embeddings = embed_runs(embedder, videos, runs, clips, clip, work / "clips")

        def latents_in(episode: int) -> Any:
            starts = runs[runs[:, 0] == episode, 1]
            pieces = (frames[episode][start : start + clips * clip] for start in starts)
            return (runner.map(autoencoder, piece).cpu().numpy() for piece in pieces)

        latents = Episodes(map(latents_in, np.unique(runs[:, 0])), work)

        def fitted(name: str, task: Any) -> Any:
            path = work / f"{name}.safetensors"
            return train(
                lambda: task(latents, embeddings, recipe), len(latents), recipe, path, identity
            ).net

        sizes = {**recipe.network, "embedding": embeddings.shape[-1]}
        network = check_sizes(LatentModel, **sizes)
        network.autoencoder = autoencoder
        network.connector, network.aligner = fitted("connector", Connect), fitted("aligner", Align)
        header = {"network": sizes, "fit": asdict(recipe), "encoder": spec, "clip": clip}
        header["statistics"] = _statistics(network, latents, embeddings, runner)
        save_model(out, "genrl", network.state_dict(), header)


def _as_spec(encoder: Any) -> Any:
    """Returns the encoder as JSON for the model's header, or None for a Python object."""
    try:
        return json.loads(json.dumps(to_json_types(encoder)))
    except TypeError:
        return None


@torch.no_grad()
def _statistics(
    network: LatentModel, latents: Episodes, embeddings: np.ndarray, runner: Runner
) -> list[dict[str, Any]]:
    """Scores a sample of the sequences, each with its own first clip as the prompt."""
    pairs = []
    for row in np.random.default_rng(0).permutation(len(embeddings))[:_STATISTICS_RUNS]:
        logs, clips = (
            torch.tensor(a[row], device=runner.device) for a in (latents.rows, embeddings)
        )
        pairs.append((latents_of(network, logs), target_of(network, clips[:1], HORIZON)))
    found = []
    for score in SCORES:
        values = [causal(table(score, *pair).cpu().numpy(), 1) for pair in pairs]
        found += summary(
            values, {"score": score, "align": "causal", "horizon": HORIZON, "aligner": True}
        )
    return found
