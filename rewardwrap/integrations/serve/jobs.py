"""Validated requests to an encoder, and how several are batched into one forward pass."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rewardwrap.encoders.base import Frozen

Arrays = dict[str, np.ndarray]
Outcome = Arrays | ValueError | RuntimeError
"""A ValueError is the request's fault, and a RuntimeError is the server's."""


@dataclass(frozen=True)
class Job:
    """Uint8 clips (B, T, H, W, 3), perhaps with `text` (N, D) to adapt to them, or B sentences."""

    rows: np.ndarray | tuple[str, ...]
    text: np.ndarray | None = None

    @property
    def kind(self) -> Hashable:
        """Is equal for jobs that can share a forward pass. If one of them is invalid, all are."""
        if isinstance(self.rows, tuple):
            return self.rows
        text = None if self.text is None else (self.text.shape, self.text.tobytes())
        return self.rows.shape[1:], text


def run(encoder: Frozen, jobs: Sequence[Job]) -> list[Outcome]:
    """Returns each job's outcome, in order, from one forward pass for each kind of job."""
    groups: dict[Hashable, list[int]] = {}
    for index, job in enumerate(jobs):
        groups.setdefault(job.kind, []).append(index)
    outcomes: dict[int, Outcome] = {}
    for group in groups.values():
        try:
            outcomes.update(zip(group, _pass(encoder, [jobs[i] for i in group]), strict=True))
        except ValueError as error:
            outcomes |= dict.fromkeys(group, ValueError(str(error)))
        except Exception as error:
            logging.getLogger(__name__).exception("The encoder failed.")
            outcomes |= dict.fromkeys(group, RuntimeError(f"The encoder failed: {error!r}"))
    return [outcomes[index] for index in range(len(jobs))]


def _pass(encoder: Frozen, jobs: list[Job]) -> list[Arrays]:
    first = jobs[0]
    if isinstance(first.rows, tuple):
        return [{"text": encoder.embed_text(first.rows).cpu().numpy()}] * len(jobs)
    clips = np.concatenate([job.rows for job in jobs])
    if first.text is None:
        tensors = {"embeddings": encoder.embed(clips)}
    else:
        text = torch.tensor(first.text, device=encoder.runtime.device)
        tensors = dict(
            zip(("embeddings", "text"), encoder.embed_with_text(clips, text), strict=True)
        )
    counts = [len(job.rows) for job in jobs]
    parts = {key: tensor.cpu().contiguous().split(counts) for key, tensor in tensors.items()}
    return [{key: chunks[i].numpy() for key, chunks in parts.items()} for i in range(len(jobs))]
