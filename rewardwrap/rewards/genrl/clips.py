"""Selects and embeds clips, for training the connector and for video prompts."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from tqdm import tqdm

from rewardwrap.encoders import Encoder
from rewardwrap.media.files import read_arrays, write_arrays
from rewardwrap.media.images import View
from rewardwrap.media.videos import Video, count_frames, read_frames, spread

_VERSION, _PROMPT_CLIPS = 1, 8


def prompt_clips(video: Video, view: View, length: int, clips: str) -> np.ndarray:
    """Returns a video's "last" clip, or clips from "all" of it, (N, length, H, W, 3).

    A clip's frames are consecutive, because the connector was trained on such clips. A video that
    is shorter than a clip is stretched.
    """
    count = count_frames(video)
    if count < length:
        return read_frames(video, view)[None, spread(count, length)]
    starts = spread(
        count - length + 1, 1 if clips == "last" else min(count // length, _PROMPT_CLIPS)
    )
    frames = read_frames(video, view, (start + k for start in starts for k in range(length)))
    return frames.reshape(-1, length, *frames.shape[1:])


def pick_runs(lengths: np.ndarray, span: int, limit: int, seed: int) -> np.ndarray:
    """Up to `limit` rows (episode, first step), in order. No two runs overlap."""
    random = np.random.default_rng(seed)
    runs = [
        (episode, start)
        for episode, length in enumerate(lengths)
        for start in range(random.integers(length % span + 1), length - span + 1, span)
    ]
    return np.array(sorted(random.permutation(runs)[:limit].tolist()))


def embed_runs(
    encoder: Encoder, videos: Sequence[Video], runs: np.ndarray, clips: int, clip: int, folder: Path
) -> np.ndarray:
    """Returns unit embeddings (runs, clips, D), and caches them in `folder` for a resumed fit."""
    view, parts = encoder.view(View(), clip), []
    grouped = [(e, [run[1] for run in own]) for e, own in itertools.groupby(runs, lambda r: r[0])]
    for episode, starts in tqdm(grouped, "embedding clips"):
        if not (path := folder / f"{episode}.safetensors").exists():
            rows = []
            for some in np.array_split(starts, -(-len(starts) // 16)):
                steps = some[:, None] + np.arange(clips * clip)
                frames = read_frames(videos[episode], view, steps.flatten().tolist())
                rows.append(encoder.embed(frames.reshape(-1, clip, *frames.shape[1:])))
            unit = np.vstack([F.normalize(row, dim=1).cpu().numpy() for row in rows])
            write_arrays(path, {"embeddings": unit.reshape(len(starts), clips, -1)}, {}, _VERSION)
        parts.append(read_arrays(path, _VERSION)[0]["embeddings"])
    return np.concatenate(parts)
