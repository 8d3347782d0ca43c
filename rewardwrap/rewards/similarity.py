"""Rewards the similarity of frames to a sentence, an image or a video, under a frozen model."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from rewardwrap import encoders
from rewardwrap.arrays import Array
from rewardwrap.checks import check_choice, check_fraction, check_int
from rewardwrap.demos import find_demos, find_images
from rewardwrap.encoders.blend import Blend
from rewardwrap.engine.reward import Batch, Run
from rewardwrap.media.videos import Video, Videos, last_frames, read_video, spread
from rewardwrap.rewards.clip_scorer import ClipScorer, ScorerOptions
from rewardwrap.rewards.goals import Goals, Texts, sentences
from rewardwrap.rewards.scores import SCORES, average, compare, projected

_DEFAULT_ENCODERS: dict[str, encoders.EncoderLike] = {
    "text": "xclip",
    "image": {"model": "dinov2", "tokens": "patches"},  # A goal is mostly about where things are.
    "video": "xclip",
}


class Similarity(ClipScorer):
    """Compares the embedding of a frame or a clip with the embedding of the goal.

    An image encoder scores every step. A video encoder scores one clip in `every` steps.

    Args:
        encoder: See `encoders.load`. The default is DINOv2's patch tokens for an image, "xclip" for
            a video, and a `Blend` of "xclip" and "siglip" for a text.
        text: The goal as a sentence. Give exactly one of `text`, `image` and `video`. The
            embeddings of a list of goals are averaged.
        image: The goal as an image, or as a video whose last frame is used.
        video: The goal as a video.
        goal_key: The entry of the reset's options or info that selects each episode's goal. The
            goal is then a dict of goals, or a template such as "{task}".
        baseline: The scene without the goal, in the same form as the goal. It turns on VLM-RM's
            goal-baseline regularisation.
        alpha: The strength of that regularisation, from 0 to 1.
        score: How two embeddings are compared; one of `SCORES`.
        frames: The frames in a clip, by default the encoder's own number. An image encoder
            averages their embeddings.
        every: The steps between model calls. The default is 1 for frames and 128 for clips.
        window: The steps that a clip covers, or "episode". The default is `every`.
        device: Where the model runs. "auto" is CUDA if it is available.
        precision: "fp32", "bf16" or "fp16". "auto" is bf16 if the hardware supports it.
        batch_size: The most clips in one forward pass.
        **options: `pay`, `gamma` and the options of `Reward`.

    Raises:
        ValueError: Unless exactly one goal is given, in a form that the encoder can embed.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> reward = rw.rewards.Similarity("pixels", image=demo)
        >>> round(float(rw.score(reward, demo)[-1]), 3)  # The last frame is the goal.
        1.0
    """

    kind = "similarity"

    def __init__(
        self,
        encoder: encoders.EncoderLike | None = None,
        *,
        text: Texts | Mapping[Any, Texts] | None = None,
        image: Videos | Mapping[Any, Videos] | None = None,
        video: Videos | Mapping[Any, Videos] | None = None,
        goal_key: str | None = None,
        baseline: Any = None,
        alpha: float = 0.5,
        score: str = "cosine",
        frames: int | None = None,
        every: int | None = None,
        window: int | str | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Unpack[ScorerOptions],
    ) -> None:
        super().__init__(**options)
        forms = {"text": text, "image": image, "video": video}
        given = [form for form, goal in forms.items() if goal is not None]
        if len(given) != 1:
            raise ValueError(f"similarity needs one goal: text=, image= or video=, got {given}.")
        self._form = given[0]
        self._score, self._alpha = (
            check_choice("score", score, SCORES),
            check_fraction("alpha", alpha),
        )
        if baseline is not None and score != "cosine":
            raise ValueError(f"baseline= needs score='cosine', got {score=}.")
        runtime: dict[str, Any] = {
            "device": device,
            "precision": precision,
            "batch_size": batch_size,
        }
        if encoder is None and self._form == "text" and not self._has_xclip_statistics():
            self.encoder: encoders.Encoder = Blend(**runtime)
        else:
            model = _DEFAULT_ENCODERS[self._form] if encoder is None else encoder
            self.encoder = encoders.load(model, **runtime)
        self._frames = self.encoder.frames if frames is None else check_int("frames", frames)
        self._check_form()
        view = self.encoder.view(self.view, self._frames)
        self.declare(view=view, tensors=self.encoder.takes_tensors)
        usual = 1 if self._frames == 1 and self.schedule.pay != "end" else 128
        self.look_at(self._frames, usual if every is None else check_int("every", every), window)
        find = {"image": find_images, "video": find_demos}.get(self._form)
        self._goals = Goals(self, forms[self._form], goal_key, self._read, self._embed_goals, find)
        self._baselines = (
            None if baseline is None else Goals(self, baseline, None, self._read, find=find)
        )

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | ({"encoder": Blend.name} if type(self.encoder) is Blend else {})

    @property
    def demos(self) -> list[Video]:
        return self._goals.videos

    def setup(self, run: Run) -> None:
        self._goals.match(self, run)
        if self._baselines is not None:
            self._baselines.match(self, run)

    @property
    def _baseline(self) -> list[Any]:
        return [] if self._baselines is None else self._baselines.by_name[""]

    def score_clips(self, clips: Array, batch: Batch) -> Tensor:
        goals, indices = self._goals.embedded_for_batch(batch)
        if self._form == "text":
            seen, targets = self.encoder.embed_with_text(clips, torch.cat(goals))
        else:
            seen, targets = self.encoder.embed(clips), torch.cat(goals) if goals[1:] else goals[0]
        if len(goals) == 1:
            return self._compare(seen, targets)
        # Each clip is compared with its own goal only. Goals of one length are gathered together.
        lengths, scores = np.array([len(goal) for goal in goals]), seen.new_zeros(len(seen))
        starts, targets = lengths.cumsum() - lengths, targets.expand(len(seen), -1, -1)
        for length in np.unique(lengths):
            items = np.flatnonzero(lengths[indices] == length)
            columns = starts[indices[items], None] + np.arange(length)
            scores[items] = self._compare(seen[items], targets[items[:, None], columns])
        return scores

    def _compare(self, seen: Tensor, targets: Tensor) -> Tensor:
        """Scores (B, D) against the goals and then the baselines, (N, D) or (B, N, D)."""
        if count := len(self._baseline):
            return projected(seen, targets[..., :-count, :], targets[..., -count:, :], self._alpha)
        return compare(self._score, seen[:, None], average(targets))[:, 0, 0]

    def _embed_goals(self, goals: list[list[Any]]) -> list[Tensor]:
        """For each goal, the embeddings of its parts and then of the baseline's, (N, D)."""
        parts = [part for goal in (*goals, self._baseline) for part in goal]
        is_text = self._form == "text"
        embedded = (
            self.encoder.embed_text(parts) if is_text else self.encoder.embed(np.array(parts))
        )
        *each, baseline = embedded.split([*map(len, goals), len(self._baseline)])
        return [torch.cat([goal, baseline]) for goal in each]

    def _read(self, goal: Any) -> list[Any]:
        """Returns the goal's sentences or clips. An image is repeated to make a clip."""
        if self._form == "text":
            return sentences(goal)
        if self._form == "image":
            clips = list(last_frames(goal, self.view)[:, None])
        else:
            clips = [read_video(v, self.view, limit=self._frames) for v in goal]
        return [clip[spread(len(clip), self._frames)] for clip in clips]

    def _has_xclip_statistics(self) -> bool:
        """Statistics from 0.1.0 name no encoder for a text, and hold for X-CLIP alone."""
        statistics = self.schedule.statistics
        return statistics is not None and (statistics.settings or {}).get("encoder", "") is None

    def _check_form(self) -> None:
        if self._form == "text":
            self.encoder.reading_text()
        if self._form == "video" and self._frames == 1:
            raise ValueError(
                "One frame cannot be compared with a video. Pass the video as image= to aim for "
                'its last frame, use the "tracking" reward to follow the video, or set frames= to '
                "average the embeddings of a clip."
            )
