"""A vision-language model behind an OpenAI-compatible chat endpoint."""

import base64
import io
import json
import urllib.parse
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import logsumexp

from rewardwrap.connection import Connection, read_key
from rewardwrap.rewards.vlm.forms import Form, word_of

KEY_VARIABLE = "REWARDWRAP_API_KEY"
"""The default is not OPENAI_API_KEY, because that key would go to any server that a spec names."""

_REQUEST = {"max_tokens": 1, "temperature": 1, "logprobs": True, "top_logprobs": 20}
"""OpenAI and vLLM list at most 20 tokens. Some servers scale their list by the temperature."""

_FLOOR = 1e-12
"""The lowest probability of an answer. Servers report a probability of 0 as -9999 or lower."""


class ServedModel:
    """Sends one request for each clip and prompt, up to `concurrency` at a time."""

    def __init__(
        self,
        url: str,
        model: Any,
        form: Form,
        key_variable: str | None,
        extra_body: Mapping[str, Any] | None,
        concurrency: int,
        timeout: float,
        retries: int,
    ) -> None:
        address = urllib.parse.urlsplit(str(url))
        if "@" in str(url) or address.query:
            raise ValueError(f"url must hold no password or query. Put a key in {KEY_VARIABLE}.")
        if key_variable is not None and not read_key(key_variable):
            raise ValueError(  # The value is left out, as it may be the key itself.
                "api_key_env must be the name of an environment variable that holds the key."
            )
        self._connection = Connection(
            url, timeout, retries, key_variable=key_variable or KEY_VARIABLE
        )
        if not isinstance(model, str) or not model:
            raise ValueError(f"With url=, model= must name the server's model, got {model!r}.")
        self._path = "chat/completions" if address.path.strip("/") else "v1/chat/completions"
        fields = {"model": model, **_REQUEST, **(extra_body or {})}
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._form, self._concurrency = form, concurrency

    def log_probabilities(self, clips: np.ndarray, prompts: Sequence[Sequence[str]]) -> np.ndarray:
        with ThreadPoolExecutor(self._concurrency) as pool:
            return np.array(list(pool.map(self._ask_each, clips, prompts)))

    def _ask_each(self, clip: np.ndarray, prompts: Sequence[str]) -> list[np.ndarray]:
        """Sends a clip's prompts one after another, so that the server can cache the frames."""
        images = [{"type": "image_url", "image_url": {"url": _data_url(frame)}} for frame in clip]
        return [self._ask([*images, {"type": "text", "text": prompt}]) for prompt in prompts]

    def _ask(self, content: list[Any]) -> np.ndarray:
        body = {**self._fields, "messages": [{"role": "user", "content": content}]}
        reply = self._connection.request("POST", self._path, json=body)
        try:
            listed = json.loads(reply)["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
            words = np.array([word_of(entry["token"]) for entry in listed])
            logs = np.array([float(entry["logprob"]) for entry in listed])
            is_valid = len(logs) > 0 and logsumexp(logs) < 0.01
        except (ValueError, LookupError, TypeError, AttributeError):
            is_valid = False
        if not is_valid:
            raise ValueError(
                f"{self._connection.url} should give log-probabilities in choices[0].logprobs."
                f"content[0].top_logprobs. It gave: {self._connection.quote(reply)}"
            )
        if not np.isin(words, self._form.answers).any():
            raise ValueError(
                f"Neither of {self._form.answers} is among the model's likeliest first tokens, "
                f"{words[:5].tolist()}. Use a model that answers at once, or turn its thinking off "
                "with extra_body=."
            )
        chances = np.exp(logs)
        # An unlisted answer gets the highest probability that an unlisted token can have.
        unlisted = min(chances.min(), 1 - chances.sum())
        found = [chances[words == a].sum() if a in words else unlisted for a in self._form.answers]
        return np.log(np.clip(found, _FLOOR, 1))


def _data_url(frame: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
