"""What differs between releases of transformers, or is not among its documented names."""

import inspect
from typing import Any

from rewardwrap.extras import require


def cache_keyword(model: Any) -> str:
    """The name of the key-value cache in a model's inputs and outputs."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def without_video(processor_class: Any) -> Any:
    """The class without its optional video processor, which would need torchvision."""
    *others, last = processor_class.get_attributes()
    video = inspect.signature(processor_class.__init__).parameters.get("video_processor")
    if last != "video_processor" or video is None or video.default is not None:
        return processor_class
    members = {"get_attributes": classmethod(lambda _: list(others)), "video_processor": None}
    return type(processor_class.__name__, (processor_class,), members)


def load_processor(source: str, config: Any) -> Any:
    """A vision-language model's processor, for text and images only."""
    transformers = require("transformers", "models")
    if (processor_class := transformers.PROCESSOR_MAPPING.get(type(config), None)) is None:
        return transformers.AutoProcessor.from_pretrained(source, trust_remote_code=False)
    return without_video(processor_class).from_pretrained(source, trust_remote_code=False)
