"""Pays for looking like a sentence, a goal image or a goal video, under a frozen model."""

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
    """Compares embeddings with the goal's: each step's frame, or a clip in `every` steps.

    Args:
        encoder: See `encoders.load`. By default DINOv2's patches for an image, "xclip" for a video,
            and for a text, a `Blend` of "xclip" and "siglip".
        text, image, video: The goal, or several that are averaged. With `goal_key`, a dict of such,
            or a template such as "{task}" that each episode fills with its sentence or image.
        baseline: The scene without the goal, in the same form. It turns on VLM-RM's projection.
        alpha: From 0 to 1, how much of what the baseline shares with the goal is ignored.
        score: One of `SCORES`.
        frames: In a clip. By default the encoder's own. A model of images averages over them.
        every: By default 1 for single frames, and 128 for clips.
        window: The steps that a clip looks back over, or "episode". By default, `every`.
        device: "auto" is CUDA when present.
        precision: "fp32", "bf16" or "fp16". "auto" is bf16 where the hardware has it.
        batch_size: The most clips in one pass through the model.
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
            raise ValueError(f"A baseline works with the cosine only, got {score=}.")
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
        """(B, D) against the goals and then the baselines, (N, D) or (B, N, D), giving (B,)."""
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
        """The sentences or clips in a goal. An image becomes a clip in which nothing moves."""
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
                "One frame cannot be compared with a video. Pass it as image= to aim for its last "
                'frame, use the "tracking" reward to follow it, or set frames= to average a clip.'
            )
