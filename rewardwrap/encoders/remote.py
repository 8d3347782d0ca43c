"""An encoder that `rewardwrap serve` runs elsewhere."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from rewardwrap.checks import Size, frame_size
from rewardwrap.connection import Connection
from rewardwrap.encoders.base import Encoder, Runtime

PROTOCOL = "rewardwrap-encoder-1"
IDENTITY_HEADER = "Rewardwrap-Encoder"
_HEADER_BYTES = 256  # More than safetensors takes to describe two arrays.


@dataclass(frozen=True)
class Description:
    """A server's description of its encoder.

    Attributes:
        identity: Differs between models, their options and their precisions.
        size, crop, frames, reads_text: As in `Encoder`.
        adapts_text: Whether the text's embedding depends on the clip.
        precision: The model's precision, such as "fp32".
        batch_size: The most clips or sentences in a request.
        max_bytes: The most bytes in a request.
    """

    identity: str
    size: Size
    crop: bool
    frames: int
    reads_text: bool
    adapts_text: bool
    precision: str
    batch_size: int
    max_bytes: int


class Remote(Encoder):
    """Embeddings arrive on the CPU. The server keeps nothing, so a lost request is sent again.

    Args:
        timeout, retries: As in `Connection`.
    """

    def __init__(
        self, url: str, runtime: Runtime, *, timeout: float = 120.0, retries: int = 5
    ) -> None:
        self._connection = Connection(url, timeout, retries, refusal=ValueError)
        self._served = served = _describe(self._connection)
        if (precision := runtime.placement.precision) not in ("auto", served.precision):
            raise ValueError(
                f"{url} runs in {served.precision}, but {precision=}. Start it with --precision "
                f"{precision}, or pass precision={served.precision!r}."
            )
        self.size, self.crop = frame_size("size", served.size), served.crop
        self.frames, self.reads_text = served.frames, served.reads_text
        self._batch_size = min(runtime.batch_size, served.batch_size)

    def check(self, frames: int, size: Size) -> None:
        self._post("check", json.dumps({"frames": frames, "size": size}).encode())
        self._clips_that_fit(frames * size[0] * size[1] * 3)

    def embed(self, clips: np.ndarray) -> Tensor:
        return self._send_clips(clips)["embeddings"]

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        parts = (texts[i : i + self._batch_size] for i in range(0, len(texts), self._batch_size))
        return _joined([self._post("embed_text", json.dumps(p).encode()) for p in parts])["text"]

    def embed_with_text(self, clips: np.ndarray, text: Tensor) -> tuple[Tensor, Tensor]:
        if not self._served.adapts_text:
            return super().embed_with_text(clips, text)
        reply = self._send_clips(clips, text=text.contiguous())
        return reply["embeddings"], reply["text"]

    def _send_clips(self, clips: np.ndarray, **others: Tensor) -> dict[str, Tensor]:
        fit = self._clips_that_fit(clips[0].nbytes, sum(t.nbytes for t in others.values()))
        whole = torch.from_numpy(np.require(clips, requirements=["C", "W"]))
        parts = whole.split(min(fit, self._batch_size))
        bodies = (safetensors.torch.save({"clips": part, **others}) for part in parts)
        return _joined([self._post("embed", body) for body in bodies])

    def _clips_that_fit(self, each: int, beside: int = 0) -> int:
        limit = self._served.max_bytes
        if (count := (limit - beside - _HEADER_BYTES) // each) < 1:
            raise ValueError(
                f"One clip takes {(each + beside) / 1e6:.3g} MB, but {self._connection.url} takes "
                f"{limit / 1e6:g} MB in a request. Lower size=, or raise its --max-request-mb."
            )
        return count

    def _post(self, path: str, body: bytes) -> bytes:
        headers = {IDENTITY_HEADER: self._served.identity}
        return self._connection.request("POST", path, body=body, headers=headers)


def _describe(connection: Connection) -> Description:
    reply = connection.request("GET", "describe")
    try:
        return Description(**json.loads(reply)[PROTOCOL])
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{connection.url} is not a `rewardwrap serve` of this version. It said {reply[:200]!r}"
        ) from error


def _joined(replies: list[bytes]) -> dict[str, Tensor]:
    parts = [safetensors.torch.load(reply) for reply in replies]
    return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}
