"""Pays for looking like a sentence or a goal video, under a frozen model."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from rewardwrap import encoders
from rewardwrap.media.videos import Videos, find_videos, read_video, spread
from rewardwrap.rewards.functions import clip_span
from rewardwrap.scoring.reward import Reward, Window


class Similarity(Reward):
    """The cosine between a clip's embedding and the goal's, paid once in `every` steps.

    Args:
        encoder: A short name such as "xclip", a hub id, a folder or an `Encoder`.
        text: The goal as a sentence, or several whose embeddings are averaged.
        video: The goal as a video, or several whose embeddings are averaged.
        window: The steps that a clip looks back over, or "episode". By default, `every`.
        device: "auto" is CUDA when present.
        precision: "fp32", "bf16" or "fp16". "auto" is bf16 where the hardware has it.
        batch_size: The most clips in one pass through the model.
    """

    kind = "similarity"

    def __init__(
        self,
        encoder: encoders.EncoderLike = "xclip",
        *,
        text: str | Sequence[str] | None = None,
        video: Videos | None = None,
        every: int = 128,
        window: int | str | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Any,
    ) -> None:
        super().__init__(every=every, **options)
        if (text is None) == (video is None):
            raise ValueError("similarity needs one goal: either text= or video=.")
        self._texts = [text] if isinstance(text, str) else list(text or [])
        sentences = [part for part in self._texts if isinstance(part, str) and part.strip()]
        if text is not None and (not sentences or sentences != self._texts):
            raise ValueError(f"text must be a sentence or a list of sentences, got {text!r}.")
        videos = [] if video is None else find_videos(video)
        self.encoder = encoders.load(
            encoder, device=device, precision=precision, batch_size=batch_size
        )
        view = self.view._replace(size=self.view.size or self.encoder.size, crop=self.encoder.crop)
        count = self.encoder.frames
        self.declare(view=view, frames=count, window=clip_span(window, every))
        clips = (read_video(video, view, limit=count) for video in videos)
        self._clips = [clip[spread(len(clip), count)] for clip in clips]

    @functools.cached_property
    def _goal(self) -> torch.Tensor:
        if self._texts:
            return self.encoder.embed_text(self._texts)
        return self.encoder.embed(np.stack(self._clips))

    def score(self, windows: list[Window], learn: bool) -> torch.Tensor:
        clips = np.array([window.frames for window in windows])
        if self._texts:
            seen, goals = self.encoder.embed_with_text(clips, self._goal)
        else:
            seen, goals = self.encoder.embed(clips), self._goal[None]
        return F.cosine_similarity(seen, F.normalize(goals, dim=-1).mean(1), dim=-1)
