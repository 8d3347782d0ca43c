"""A vision-language model of transformers, run in this process."""

import functools
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from rewardwrap.arrays import without_autocast
from rewardwrap.compat.transformers import cache_keyword, load_processor
from rewardwrap.encoders.base import Runtime
from rewardwrap.encoders.loading import frozen
from rewardwrap.encoders.placement import Placement
from rewardwrap.extras import require
from rewardwrap.rewards.vlm.forms import QUESTION, STATEMENT, Form, word_of

_SHARES_PREFIX = {"idefics3", "qwen3_vl"}
"""The model types that are known to give the same logits when the frames' prefix is cached."""

_TILING = {"idefics3", "smolvlm"}
"""Kinds of model whose processors would enlarge even a small frame, and cut it into 17 tiles."""

_LEAST_ANSWERED = 0.01

_running = threading.Lock()
"""Rewards on several threads may share a model, and Qwen's keeps positions between passes."""


class LocalModel:
    """Loads the processor at once, so that a wrong name fails early, and the weights on use."""

    def __init__(
        self,
        source: str,
        form: Form,
        device: str,
        precision: str,
        batch_size: int,
        processor: Mapping[str, Any] | None,
    ) -> None:
        self._source, self._form = source, form
        self._runtime = Runtime(Placement(device, precision), batch_size)
        self._kind = _config(source).model_type
        if _processor(source).chat_template is None:
            raise ValueError(f"{source} has no chat template. Use an instruction-tuned model.")
        for word in form.answers:
            if not _answer_ids(source)[word]:
                raise ValueError(f"{source} has no single token for {word!r}. Use another model.")
        whole = {"do_image_splitting": False} if self._kind in _TILING else {}
        self._options = {**whole, **(processor or {})}

    def log_probabilities(self, clips: np.ndarray, prompts: Sequence[Sequence[str]]) -> np.ndarray:
        model = frozen(_load, self._runtime.placement, self._source)

        def run(rows: Tensor) -> Tensor:
            items = rows.tolist()
            images = [[Image.fromarray(frame) for frame in clips[item]] for item in items]
            chats = [
                [_chat(self._source, prompt, clips.shape[1], self._form.is_open) for prompt in own]
                for own in zip(*(prompts[item] for item in items), strict=True)
            ]
            if len(chats) > 1 and self._kind in _SHARES_PREFIX:
                return torch.stack(self._after_prefix(model, images, chats), 1)
            return torch.stack([self._answers(model, self._inputs(images, c)) for c in chats], 1)

        with _running, without_autocast():
            logs = self._runtime.map(run, np.arange(len(clips))).cpu().double().numpy()
        if np.exp(logs).sum(-1).max() < _LEAST_ANSWERED:
            warnings.warn(
                f"{self._source} gives {self._form.answers} under {_LEAST_ANSWERED:.0%} of its "
                "probability, so the scores may mean little. Try another prompt= or model.",
                stacklevel=1,
            )
        return logs

    def _after_prefix(self, model: Any, images: list[Any], chats: list[list[str]]) -> list[Tensor]:
        """Runs the frames once, and reuses their key-value cache for each wording."""
        processor, keyword = _processor(self._source), cache_keyword(model)
        head = "".join(chats[0][0].rpartition(processor.image_token)[:2])
        inputs = self._inputs(images, [head] * len(images)).to(model.device, model.dtype)
        cache = model(**inputs, use_cache=True, logits_to_keep=1)[keyword]
        answers = []
        for own in chats:
            tails = [chat.removeprefix(head) for chat in own]
            tokens = processor(text=tails, add_special_tokens=False, **_BATCHED)
            lengths, ids = tokens["attention_mask"].sum(1), tokens["input_ids"].to(model.device)
            answers.append(self._read(model, lengths, input_ids=ids, **{keyword: cache}))
            cache.crop(-ids.shape[1])
        return answers

    def _inputs(self, images: list[Any], chats: list[str]) -> Any:
        processor = _processor(self._source)
        start = processor.tokenizer.bos_token
        lacks_start = not (start and chats[0].startswith(start))
        inputs = processor(
            text=chats, images=images, add_special_tokens=lacks_start, **_BATCHED, **self._options
        )
        limit = getattr(_config(self._source).get_text_config(), "max_position_embeddings", None)
        if limit and (length := inputs["input_ids"].shape[1]) > limit:
            raise ValueError(
                f"{self._source} reads {limit} tokens, but the frames and the prompt make {length}."
                " Lower frames= or size=."
            )
        return inputs

    def _answers(self, model: Any, inputs: Any) -> Tensor:
        lengths = inputs["attention_mask"].sum(1)
        return self._read(model, lengths, use_cache=False, **inputs.to(model.device, model.dtype))

    def _read(self, model: Any, lengths: Tensor, **inputs: Any) -> Tensor:
        """The answers' log-probabilities after the last real token of each row, (B, 2)."""
        places, own = (lengths - 1).to(model.device).unique(return_inverse=True)
        logits = model(**inputs, logits_to_keep=places).logits
        logs, ids = logits[range(len(own)), own].float().log_softmax(-1), _answer_ids(self._source)
        return torch.stack([logs[:, ids[word]].logsumexp(-1) for word in self._form.answers], -1)


_BATCHED = {"padding": True, "padding_side": "right", "return_tensors": "pt"}
"""Padding on the right moves no position, so a score does not depend on the rest of its batch."""


@functools.cache
def _config(source: str) -> Any:
    transformers = require("transformers", "models")
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError(
            f"{source} is a {config.model_type} model, not an image-text-to-text model. To compare "
            'embeddings, use the "similarity" reward.'
        )
    return config


@functools.cache
def _processor(source: str) -> Any:
    return load_processor(source, _config(source))


@functools.lru_cache(4096)
def _chat(source: str, prompt: str, frames: int, is_open: bool) -> str:
    content = [*[{"type": "image"}] * frames, {"type": "text", "text": prompt}]
    return _processor(source).apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=not is_open,
        continue_final_message=is_open,
    )


@functools.cache
def _answer_ids(source: str) -> dict[str, list[int]]:
    ids: dict[str, list[int]] = {word: [] for word in QUESTION.answers + STATEMENT.answers}
    for token, index in _processor(source).tokenizer.get_vocab().items():
        ids.get(word_of(token), []).append(index)
    return {word: sorted(own) for word, own in ids.items()}


def _load(source: str) -> nn.Module:
    model, report = require("transformers", "models").AutoModelForImageTextToText.from_pretrained(
        source, dtype="auto", use_safetensors=True, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{source} lacks {len(missing)} of its weights, such as {missing[0]}.")
    ids = [index for own in _answer_ids(source).values() for index in own]
    model.get_output_embeddings().register_forward_hook(functools.partial(_refined, ids))
    return model


def _refined(ids: list[int], head: nn.Linear, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
    """Recomputes the answers' logits in fp32. In bf16, a score moves in steps of up to 0.03."""
    bias = None if head.bias is None else head.bias[ids].float()
    logits = logits.float()
    logits[..., ids] = F.linear(inputs[0].float(), head.weight[ids].float(), bias)
    return logits
