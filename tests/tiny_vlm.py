"""Vision-language models of real architectures, with a few thousand random weights."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from rewardwrap.compat.transformers import without_video

SPECIAL = ["<s>", "<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>"]
SPECIAL += ["<global-img>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
WORDS = ["Yes", " Yes", " yes", "No", " No", "True", " True", " False", " Yesterday"]
TEMPLATE = (
    "<s>User:{% for part in messages[0].content %}"
    "{{ part.text if part.type == 'text' else 'IMAGE' }}{% endfor %}<end_of_utterance>"
    "{{ 'Assistant:' if add_generation_prompt }}"
)
LAYERS = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.2}
TEXT = {**LAYERS, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
VISION = {**LAYERS, "num_hidden_layers": 1, "num_attention_heads": 2}


def save(kind, folder):
    """Writes an "idefics3" (as SmolVLM is), a "qwen3_vl" or a "llava". Returns the folder."""
    tokenizer = _tokenizer()
    text = {**TEXT, "vocab_size": len(tokenizer), "pad_token_id": 1, "max_position_embeddings": 512}
    config, processor = {"idefics3": _idefics3, "qwen3_vl": _qwen3_vl, "llava": _llava}[kind](
        tokenizer, text
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def _tokenizer():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        WORDS,
        trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False),
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", pad_token="<pad>", padding_side="left"
    )


def _idefics3(tokenizer, text):
    config = transformers.Idefics3Config(
        text_config={**text, "model_type": "llama"},
        vision_config={**VISION, "image_size": 16, "patch_size": 4},
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=1,
        scale_factor=2,
    )
    images = transformers.Idefics3ImageProcessor(
        size={"longest_edge": 32}, max_image_size={"longest_edge": 16}
    )
    template = TEMPLATE.replace("IMAGE", "<image>")
    return config, transformers.Idefics3Processor(images, tokenizer, 4, chat_template=template)


def _qwen3_vl(tokenizer, text):
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {**LAYERS, "depth": 2, "num_heads": 2, "patch_size": 4, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config={**text, "head_dim": 16, "rope_parameters": rope},
        vision_config={**vision, "num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
        vision_start_token_id=6,
        image_token_id=7,
        vision_end_token_id=8,
        video_token_id=9,
    )
    size = {"shortest_edge": 16 * 16, "longest_edge": 32 * 32}
    images = transformers.Qwen2VLImageProcessor(patch_size=4, size=size)
    template = TEMPLATE.replace("IMAGE", "".join(SPECIAL[6:9]))
    processor = without_video(transformers.Qwen3VLProcessor)
    return config, processor(images, tokenizer, chat_template=template)


def _llava(tokenizer, text):
    config = transformers.LlavaConfig(
        text_config={**text, "model_type": "llama"},
        vision_config={
            **VISION,
            "model_type": "clip_vision_model",
            "image_size": 8,
            "patch_size": 4,
        },
        image_token_id=SPECIAL.index("<image>"),
        vision_feature_layer=-1,
    )
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8)
    return config, transformers.LlavaProcessor(
        images,
        tokenizer,
        patch_size=4,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE.replace("IMAGE", "<image>"),
    )
