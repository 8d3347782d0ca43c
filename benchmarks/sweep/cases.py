"""The sweep's rows: options of `rw.wrap`, with models so small that the rest shows."""

import contextlib
import http.server
import json
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import rewardwrap as rw
from benchmarks.sweep.slides import video

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


def first_pixel(batch: np.ndarray) -> np.ndarray:
    return batch.reshape(len(batch), -1)[:, 0]


def wrappers(flow: Path) -> dict[str, dict]:
    """The key "embed" is no option: it names the model for `Embedded`."""
    return {
        "no options": {},
        "scale, repeat 2, length": {"action_scale": True, "action_repeat": 2, "episode_length": 16},
        "pixels": {"pixels": 84},
        "pixels, stack": {"pixels": 84, "frame_stack": 3},
        "pixels, lab": {"pixels": 84, "lab": True},
        "pixels, colors": {"pixels": 84, "context": "colors"},
        "pixels, camera": {"pixels": 84, "context": "camera"},
        "embedded": {"pixels": 32, "frame_stack": 3, "embed": FIXTURES / "contrastive-v1"},
        **{kind: {"action_prior": kind} for kind in ("chunk", "hold", "ez_greedy")},
        "flow": {"action_prior": flow},
    }


def rewards(url: str) -> dict[str, dict]:
    demo = video(84)
    small = {"encoder": "pixels"}
    clips = {"model": lambda pixels: pixels.mean((1, 2)), "size": 4, "frames": 2}
    per_frame = rw.rewards.PerFrame(first_pixel, size=84)
    specs = {
        "progress": {"demo": demo},
        "similarity": {"image": demo[-1], **small},
        "tracking": {"demo": demo, **small},
        "tracking, ot": {"demo": demo, "align": "ot", **small},
        "success": {"key": "success"},
        "forward_backward": {"video": demo, "warmup": 1, "updates_per_step": 0.01, **small},
        "robometer": {"url": url, "text": "cross", "size": 84},
        "vlm": {"url": url, "model": "any", "question": "Has it crossed?", "size": 84},
        "novelty": {"batch": 8},
        "viper": {"model": FIXTURES / "viper-v1"},
        "diffusion": {"model": FIXTURES / "diffusion-v1"},
        "contrastive": {"model": FIXTURES / "contrastive-v1", "demo": demo},
        "genrl": {"model": FIXTURES / "genrl-v1", "video": demo, "encoder": clips},
    }
    specs["forward_backward"] |= {"keep_learning": True, "training": {"batch": 8, "hidden": 8}}
    assert set(rw.rewards.TYPES) <= set(specs), "A type of reward is missing from the sweep."
    return {
        "per frame": {"reward": per_frame},
        "per frame, every 16": {"reward": rw.rewards.PerFrame(first_pixel, 16, size=84)},
        "per frame, lag": {"reward": per_frame, "lag": 1},
        "per clip": {"reward": rw.rewards.PerClip(first_pixel, 16, 4, size=84)},
        **{name: {"reward": {"type": name.split(",")[0], **own}} for name, own in specs.items()},
    }


class _Model(http.server.BaseHTTPRequestHandler):
    """Answers as Robometer does, with no progress, and as a chat model does, with "No"."""

    def do_POST(self) -> None:
        clips = self.rfile.read(int(self.headers["Content-Length"])).count(b"__numpy_file__")
        self.send_response(200)
        self.end_headers()
        tokens = [{"top_logprobs": [{"token": "No", "logprob": -0.1}]}]
        answer = {
            "outputs_progress": {"progress_pred": [[0.0] * 8] * clips},
            "choices": [{"logprobs": {"content": tokens}}],
        }
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_) -> None:
        pass


@contextlib.contextmanager
def cases() -> Iterator[dict[str, dict]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        http.server.HTTPServer(("127.0.0.1", 0), _Model) as server,
    ):
        actions = np.random.default_rng(0).uniform(-1, 1, (100, 6))
        flow = rw.priors.fit({"actions": actions}, folder, steps=1)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield wrappers(flow) | rewards(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
