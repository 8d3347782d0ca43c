"""X-CLIP (arXiv 2208.02816), a video-text model whose text embedding depends on the clip."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap.encoders import hub
from rewardwrap.encoders.base import Encoder, normalised
from rewardwrap.encoders.placement import Placement


class XClip(Encoder):
    crop = True

    def __init__(self, source: str, config: Any, placement: Placement, batch_size: int) -> None:
        self.size = (config.vision_config.image_size,) * 2
        self.frames = config.vision_config.num_frames
        self._source, self._placement, self._batch_size = source, placement, batch_size
        self._max_tokens = config.text_config.max_position_embeddings

    def embed(self, clips: np.ndarray) -> Tensor:
        return torch.cat([self._see(batch)[0] for batch in self._batches(clips)])

    @torch.no_grad()
    def embed_text(self, texts: Sequence[str]) -> Tensor:
        model = self._model()
        tokens = hub.tokenizer(self._source)(list(texts), padding=True, return_tensors="pt")
        if (length := tokens["input_ids"].shape[1]) > self._max_tokens:
            raise ValueError(f"X-CLIP reads {self._max_tokens} tokens, but the text has {length}.")
        return model.get_text_features(**tokens.to(model.device)).pooler_output.float()

    @torch.no_grad()
    def embed_with_text(self, clips: np.ndarray, text: Tensor) -> tuple[Tensor, Tensor]:
        model = self._model()
        videos, texts = [], []
        for batch in self._batches(clips):
            video, patches = self._see(batch)
            # The projection is linear, so averaging over time first saves most of its work.
            context = model.prompts_visual_layernorm(patches).mean(1)
            context = context @ model.prompts_visual_projection
            repeated = text.expand(len(batch), -1, -1)
            videos.append(video)
            texts.append(repeated + model.prompts_generator(repeated.to(model.dtype), context))
        return torch.cat(videos), torch.cat(texts)

    @torch.no_grad()
    def _see(self, clips: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each clip's embedding (B, D), and its patch features (B, T, patches, width)."""
        model, settings = self._model(), hub.preprocessing(self._source)
        pixels = normalised(clips, settings["image_mean"], settings["image_std"], model.device)
        seen = model.vision_model(
            pixel_values=pixels.flatten(0, 1).to(model.dtype),
            interpolate_pos_encoding=clips.shape[2:4] != self.size,
        )
        frames = model.visual_projection(seen.pooler_output).unflatten(0, clips.shape[:2])
        patches = seen.last_hidden_state[:, 1:].unflatten(0, clips.shape[:2])
        return model.mit(frames).pooler_output.float(), patches

    def _batches(self, clips: np.ndarray) -> list[np.ndarray]:
        return np.split(clips, range(self._batch_size, len(clips), self._batch_size))

    def _model(self) -> Any:
        return hub.model(self._source, *self._placement.resolve())
