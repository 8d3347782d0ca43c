"""The HTTP front end, which validates each request before a replica sees it.

It replaces Ray Serve's own proxy, which holds a body of any size in memory.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import safetensors.numpy
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from rewardwrap.checks import check_int, frame_size
from rewardwrap.encoders import Encoder
from rewardwrap.encoders.remote import IDENTITY_HEADER, PROTOCOL, Description
from rewardwrap.integrations.serve.jobs import Job, Outcome

MAX_TEXTS = 1024
"""The most text embeddings in a request with clips. The reply repeats them for each clip."""

STALL_SECONDS = 60.0
"""An upload that sends nothing for this long is dropped, which frees its memory."""


class Front(Starlette):
    """Validates requests with `encoder`, whose weights it never loads, and calls `submit`.

    `submit` raises ConnectionError for a job that was lost, which the client then sends again.
    """

    def __init__(
        self, encoder: Encoder, served: Description, submit: Callable[[Job], Awaitable[Outcome]]
    ) -> None:
        self._encoder, self._served, self._submit = encoder, served, submit
        posts = (self.check, self.embed, self.embed_text)
        routes = [Route(f"/{post.__name__}", post, methods=["POST"]) for post in posts]
        statuses = {ValueError: 400, ClientDisconnect: 400, TimeoutError: 408, ConnectionError: 503}
        super().__init__(
            routes=[Route("/describe", self.describe), *routes],
            exception_handlers={kind: _refusal(status) for kind, status in statuses.items()},
            max_body_size=served.max_bytes,
        )

    async def describe(self, request: Request) -> Response:
        return JSONResponse({PROTOCOL: asdict(self._served)})

    async def check(self, request: Request) -> Response:
        asked = _json(await self._body(request))
        if not isinstance(asked, dict) or asked.keys() != {"frames", "size"}:
            raise ValueError('Send JSON such as {"frames": 1, "size": [224, 224]}.')
        self._encoder.check(check_int("frames", asked["frames"]), frame_size("size", asked["size"]))
        return Response()

    async def embed(self, request: Request) -> Response:
        arrays = _arrays(await self._body(request))
        wanted = ["clips", "text"] if self._served.adapts_text else ["clips"]
        if "clips" not in arrays or not arrays.keys() <= set(wanted):
            raise ValueError(f"This encoder takes the arrays {wanted}, got {sorted(arrays)}.")
        clips, text = arrays["clips"], arrays.get("text")
        if clips.dtype != np.uint8 or clips.shape[4:] != (3,) or not clips.size:
            raise ValueError(
                f"clips must be uint8 (B, T, H, W, 3), got {clips.dtype} {clips.shape}."
            )
        self._encoder.check(clips.shape[1], frame_size("size", clips.shape[2:4]))
        if text is not None and not (
            text.dtype == np.float32 and text.ndim == 2 and 0 < len(text) <= MAX_TEXTS
        ):
            raise ValueError(
                f"text must be float32 (N, D), with N up to {MAX_TEXTS}, got {text.dtype} "
                f"{text.shape}."
            )
        return await self._answer(Job(clips, text))

    async def embed_text(self, request: Request) -> Response:
        texts = _json(await self._body(request))
        self._encoder.reading_text()
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise ValueError("Send a JSON list of sentences.")
        return await self._answer(Job(tuple(texts)))

    async def _body(self, request: Request) -> bytes:
        if request.headers.get(IDENTITY_HEADER, self._served.identity) != self._served.identity:
            raise ValueError(
                "This server now runs another encoder or precision than when the reward was made. "
                "Restart the server with its earlier settings, or make the reward again."
            )
        chunks, stream = [], request.stream()
        while (chunk := await asyncio.wait_for(anext(stream, None), STALL_SECONDS)) is not None:
            chunks.append(chunk)
        return b"".join(chunks)

    async def _answer(self, job: Job) -> Response:
        most, count = self._served.batch_size, len(job.rows)
        if not 0 < count <= most:
            raise ValueError(f"Send 1 to {most} clips or sentences at once, got {count}.")
        outcome = await self._submit(job)
        if isinstance(outcome, Exception):
            return PlainTextResponse(str(outcome), 400 if isinstance(outcome, ValueError) else 500)
        return Response(safetensors.numpy.save(outcome), media_type="application/octet-stream")


def _refusal(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def refuse(request: Request, error: Exception) -> Response:
        closing = {"Connection": "close"} if status == 408 else None
        return PlainTextResponse(str(error), status, closing)

    return refuse


def _json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The request is not JSON: {error}") from error


def _arrays(body: bytes) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(body)
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a type that NumPy lacks.
        raise ValueError(f"The request is not safetensors of NumPy's types: {error}") from error
