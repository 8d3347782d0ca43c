"""Models of single images: DINOv2 and v3, and CLIP and SigLIP, which also read text."""

from torch import Tensor

from rewardwrap.checks import choice
from rewardwrap.encoders.base import Runtime
from rewardwrap.encoders.hub import HubEncoder, HubTextEncoder


class Dino(HubEncoder):
    """DINOv2 (arXiv 2304.07193) or DINOv3 (arXiv 2508.10104).

    Args:
        tokens: "class" says what is in the picture. "patches", all laid end to end, also say where.
    """

    def __init__(self, source: str, runtime: Runtime, *, tokens: str = "class") -> None:
        super().__init__(source, runtime)
        self.tokens = choice("tokens", tokens, ("class", "patches"))

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.model(pixel_values=self.centre(pixels)).last_hidden_state
        first_patch = 1 + getattr(self.config, "num_register_tokens", 0)
        return tokens[:, 0] if self.tokens == "class" else tokens[:, first_patch:]


class Clip(HubTextEncoder):
    """CLIP (arXiv 2103.00020)."""

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.centre(pixels)
        resized = pixels.shape[-2:] != (self.vision.image_size,) * 2
        return self.model.get_image_features(pixels, interpolate_pos_encoding=resized).pooler_output


class Siglip(Clip):
    """SigLIP (arXiv 2303.15343)."""

    padding = "max_length"
