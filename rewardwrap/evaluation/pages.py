"""Writes an HTML page as one file, with its style, scripts and videos embedded."""

import base64
import itertools
import json
import tempfile
from collections.abc import Iterable
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap.media.files import replacing
from rewardwrap.media.videos import write_video

FILES = resources.files(__package__) / "page"
FPS = 20

_PREVIEW_SIDE = 256


def write_page(
    path: Path, body: Traversable, data: Iterable[bytes], scripts: Iterable[Traversable]
) -> None:
    """`data` holds elements from `data_element`, one of which must be the "results"."""
    with replacing(path) as draft, draft.open("wb") as page:
        page.write((FILES / "head.html").read_bytes() + body.read_bytes())
        page.write(b"<style>\n" + (FILES / "page.css").read_bytes() + b"</style>\n")
        page.writelines(data)
        for script in itertools.chain([FILES / "parts.js"], scripts):
            page.write(b"<script>\n" + script.read_bytes() + b"</script>\n")


def data_element(kind: str, value: Any) -> bytes:
    """Returns a script element of JSON. "<" is escaped, so that no text can close the element."""
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" class="{kind}">{text}</script>\n'.encode()


def embedded_video(frames: list[np.ndarray]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder) / "episode.mp4", frames, FPS)
        return base64.b64encode(path.read_bytes()).decode()


def preview_size(frame: np.ndarray, enlarge: bool = False) -> tuple[int, int]:
    """Browsers play H.264 only with even sides."""
    scale = min(np.inf if enlarge else 1, _PREVIEW_SIDE / max(frame.shape[:2]))
    height, width = (max(2, 2 * round(side * scale / 2)) for side in frame.shape[:2])
    return height, width
