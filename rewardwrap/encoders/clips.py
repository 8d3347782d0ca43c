"""Video-text models in transformers: X-CLIP and VideoPrism."""

import re
import string
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import Size, frame_size
from rewardwrap.encoders.hub import HubTextEncoder


class XClip(HubTextEncoder):
    """X-CLIP (arXiv 2208.02816), whose text embedding depends on the clip."""

    def configure(self) -> None:
        super().configure()
        self.frames = self.vision.num_frames

    def check(self, frames: int, size: Size) -> None:
        super().check(frames, size)
        if frames != self.frames:
            raise ValueError(f"This X-CLIP takes clips of {self.frames} frames, got {frames}.")

    def forward(self, pixels: Tensor) -> Tensor:
        return self._see(pixels)[0]

    def embed_with_text(self, clips: np.ndarray, text: Tensor) -> tuple[Tensor, Tensor]:
        both = self.run(lambda pixels: self._with_text(pixels, text), clips)
        return both[:, 0], both[:, 1:]

    def _with_text(self, pixels: Tensor, text: Tensor) -> Tensor:
        """Each clip's embedding and then its N texts, (B, 1 + N, D)."""
        model, (video, patches) = self.model, self._see(pixels)
        # The projection is linear, so averaging over time first saves most of its work.
        context = model.prompts_visual_layernorm(patches).mean(1) @ model.prompts_visual_projection
        repeated = text.expand(len(pixels), -1, -1)
        texts = repeated + model.prompts_generator(repeated.to(pixels.dtype), context)
        return torch.cat([video[:, None].float(), texts], dim=1)

    def _see(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each clip's embedding (B, D), and its patch features (B, T, patches, width)."""
        model, pixels = self.model, self.centre(pixels)
        seen = model.vision_model(
            pixel_values=pixels.flatten(0, 1),
            interpolate_pos_encoding=pixels.shape[-2:] != self.inner,
        )
        frames = model.visual_projection(seen.pooler_output).unflatten(0, pixels.shape[:2])
        patches = seen.last_hidden_state[:, 1:].unflatten(0, pixels.shape[:2])
        return model.mit(frames)[1], patches  # transformers 5.0 gives a plain tuple.


class VideoPrism(HubTextEncoder):
    """VideoPrism with its text tower (arXiv 2402.13217). It takes stretched frames in [0, 1]."""

    padding = "max_length"

    def configure(self) -> None:
        self.size = self.inner = frame_size("image_size", self.vision.image_size)
        self.frames, self.patch = self.vision.num_frames, self.vision.tubelet_size[-1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.get_video_features(pixels, interpolate_pos_encoding=True).pooler_output

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """Its authors' sentences are in lower case, with no punctuation but a final full stop."""
        plain = (re.sub(f"[{re.escape(string.punctuation)}]", " ", text.lower()) for text in texts)
        return super().embed_text([" ".join(text.split()) + "." for text in plain])
