"""Models of single images: DINOv2 and v3, and CLIP and SigLIP, which also read text."""

import copy
import weakref

from torch import Tensor, nn

from rewardwrap.checks import check_choice
from rewardwrap.encoders.base import Runtime
from rewardwrap.encoders.hub import HubEncoder, HubTextEncoder

_CLASS_TOKEN_COPIES: weakref.WeakKeyDictionary[nn.Module, nn.Module] = weakref.WeakKeyDictionary()


class Dino(HubEncoder):
    """DINOv2 (arXiv 2304.07193) or DINOv3 (arXiv 2508.10104).

    Args:
        tokens: "class" encodes what is in the picture. "patches", concatenated, also encode where.
    """

    def __init__(
        self, source: str, runtime: Runtime, *, tokens: str = "class", resize: bool = False
    ) -> None:
        self.tokens = check_choice("tokens", tokens, ("class", "patches"))
        if tokens == "class":  # In bf16, the class token ranks small frames in another order.
            runtime = runtime.exact_by_default()
        super().__init__(source, runtime, resize=resize)

    def forward(self, pixels: Tensor) -> Tensor:
        model = _for_class_token(self.model) if self.tokens == "class" else self.model
        tokens = model(pixel_values=self.centre(pixels)).last_hidden_state
        first_patch = 1 + getattr(self.config, "num_register_tokens", 0)
        return tokens[:, 0] if self.tokens == "class" else tokens[:, first_patch:]


def _for_class_token(model: nn.Module) -> nn.Module:
    """A copy that shares weights with `model`. It is faster, but only its class token is valid."""
    if model in _CLASS_TOKEN_COPIES:
        return _CLASS_TOKEN_COPIES[model]
    twin = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    *_, last = (module for name, module in twin.named_modules() if name.endswith(".mlp"))
    last.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])
    return _CLASS_TOKEN_COPIES.setdefault(model, twin)


class Clip(HubTextEncoder):
    """CLIP (arXiv 2103.00020)."""

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.centre(pixels)
        resized = pixels.shape[-2:] != (self.vision.image_size,) * 2
        return self.model.get_image_features(pixels, interpolate_pos_encoding=resized).pooler_output


class Siglip(Clip):
    """SigLIP (arXiv 2303.15343)."""

    padding = "max_length"
