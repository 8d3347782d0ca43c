"""BootIfOL (arXiv 2302.06540): compares the episode so far with a demo up to the same step."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from rewardwrap.arrays import stack, to_numpy
from rewardwrap.checks import check_bool, check_choice, check_int, replaced
from rewardwrap.demos import find_demos
from rewardwrap.demos import find_images as find_images
from rewardwrap.demos import find_videos as find_videos
from rewardwrap.encoders.placement import Placement
from rewardwrap.engine.reward import Episode, FittedOptions, Run, State, Window
from rewardwrap.media.color import to_lab
from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Video, Videos, read_frames, spread
from rewardwrap.media.videos import last_frames as last_frames
from rewardwrap.networks.imitation import Imitation
from rewardwrap.rewards.contrastive.embedding import SCORES, embed_videos, likeness
from rewardwrap.rewards.contrastive.learner import Learner, Training
from rewardwrap.rewards.contrastive.losses import SHORTEST
from rewardwrap.rewards.fitted import Fitted, Model, Runner
from rewardwrap.rewards.goals import Goals
from rewardwrap.training.tensors import with_gradients


@dataclass(eq=False)
class _Version:
    """One version of the weights, with its demo embeddings. No `network` means the fitted one."""

    updates: int = 0
    network: Any = None
    demos: dict[tuple[str, int | None], Tensor] = field(default_factory=dict)


class Contrastive(Fitted):
    """Rewards the similarity between an LSTM's embeddings of the episode so far and of a demo.

    The LSTM's state is carried from step to step, so no reward waits for the episode's end. An
    episode is scored throughout by the weights that it began with.

    Args:
        model: A folder from `rewardwrap fit contrastive`.
        demo: One or more videos, with one frame for each step. After a demo's end, its last
            embedding is used.
        score: "cosine", or "distance" for the negative Euclidean distance.
        pick: "all" averages over the demos. "one" draws a demo for each episode, as in the paper.
        demo_frames: Resamples each demo to this many frames.
        goal_key: The entry of the reset's options or info that selects from a dict of demos.
        keep_learning: Whether the encoders keep training, with the agent's episodes as negatives.
        training: Settings for `keep_learning`: any fields of `Training`.
        standardise: True uses the statistics that were stored with the model.
        device, precision, batch_size: How the model runs, as for `Similarity`.
        **options: The options of `Reward`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> negatives = np.zeros((2, 8, 64, 64, 3), np.uint8)  # Use videos of a random policy.
        >>> model = rw.rewards.fit("contrastive", [demo] * 2, "model", negatives=negatives, steps=2)
        >>> env = rw.make("Pendulum-v1", reward=rw.rewards.Contrastive(model, demo))
    """

    kind = "contrastive"
    extras = ("updates",)

    def __init__(
        self,
        model: PathLike,
        demo: Videos | Mapping[Any, Videos],
        *,
        score: str = "cosine",
        pick: str = "all",
        demo_frames: int | None = None,
        goal_key: str | None = None,
        keep_learning: bool = False,
        training: Mapping[str, Any] | None = None,
        standardise: Any = False,
        device: str = "auto",
        precision: str = "fp32",
        batch_size: int = 64,
        **options: Unpack[FittedOptions],
    ) -> None:
        self._score, self._pick = (
            check_choice("score", score, SCORES),
            check_choice("pick", pick, ["all", "one"]),
        )
        self._frames = None if demo_frames is None else check_int("demo_frames", demo_frames)
        self._keep_learning = check_bool("keep_learning", keep_learning)
        if training and not keep_learning:
            raise ValueError("training= does nothing without keep_learning=True.")
        self._training = replaced(Training(), training or {}, "training setting")
        opened = Model.open(model, self.kind, Imitation)
        runner = Runner(Placement(device, precision), batch_size)
        side = opened.sizes["size"]
        super().__init__(opened, runner, side, {"score": score}, standardise=standardise, **options)
        self._demos = Goals(self, demo, goal_key, self._read, find=find_demos)
        self._learner: Learner | None = None
        self._version = _Version()

    @property
    def demos(self) -> list[Video]:
        return self._demos.videos

    def setup(self, run: Run) -> None:
        self._demos.match(self, run)
        self._version.demos.clear()

    @with_gradients
    def score(self, windows: list[Window], learn: bool) -> Tensor:
        groups, values = defaultdict(list), {}
        for window in windows:
            groups[window.episode.memory.setdefault("version", self._version)].append(window)
        for version, own in groups.items():
            network = version.network or self.network
            for window, embedded in zip(own, self.encoded(own, network.embed, to_lab), strict=True):
                values[window] = self._follow(window, version, network, embedded)
                window.extras["updates"] = version.updates * window.is_last
        for window in windows:
            self._learn_from(window, learn and self._keep_learning)
        return torch.cat([values[window] for window in windows])

    def state(self, weights_only: bool = False) -> State:
        return {} if self._learner is None else self._learner.state(weights_only)

    @with_gradients
    def load_state(self, state: State) -> None:
        learner = Learner(self.model, self.runner, self._training, state) if state else None
        self._learner, self._version = learner, _version_of(learner)

    @torch.no_grad()
    def _follow(self, window: Window, version: _Version, network: Any, embedded: Tensor) -> Tensor:
        memory, steps = window.episode.memory, np.array([s.step for s in window.samples])
        seen, memory["carry"] = network.follow(embedded[None], memory.get("carry"))
        demos = self._embedded_demos(window.episode, version, network)
        return likeness(self._score, seen[0, -len(steps) :], demos, steps)

    def _embedded_demos(self, episode: Episode, version: _Version, network: Any) -> Tensor:
        videos = self._demos.of(episode)
        index = episode.seed % len(videos) if self._pick == "one" else None
        if (key := (self._demos.name(episode), index)) not in version.demos:
            chosen = videos if index is None else [videos[index]]
            version.demos[key] = embed_videos(network, self.runner, chosen)
        return version.demos[key]

    def _learn_from(self, window: Window, learn: bool) -> None:
        memory = window.episode.memory
        if not learn or (self._learner is not None and self._learner.is_done):
            memory.pop("frames", None)  # Frames from before and after a pause are not consecutive.
            return
        memory.setdefault("frames", []).extend(to_numpy(stack(window.unseen_frames)))
        if window.is_last:
            self._learner = self._learner or Learner(self.model, self.runner, self._training, {})
            self._learner.learn(np.array(memory.pop("frames")), self._demos.of(window.episode))
            if self._learner.updates != self._version.updates:
                self._version = _version_of(self._learner)

    def _read(self, demos: list[Video]) -> list[np.ndarray]:
        videos = [read_frames(video, self.view) for video in demos]
        if self._frames is not None:
            videos = [video[spread(len(video), self._frames)] for video in videos]
        if self._keep_learning and (len(videos) < 2 or min(map(len, videos)) < SHORTEST):
            raise ValueError(
                f"keep_learning needs two or more demos of {SHORTEST} frames or more, but their "
                f"lengths are {[len(video) for video in videos]}."
            )
        return videos


def _version_of(learner: Learner | None) -> _Version:
    return _Version() if learner is None else _Version(learner.updates, learner.copy_of_network())
