"""Pays for the progress that a Robometer server (arXiv 2603.02115) sees in the episode so far."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from rewardwrap.checks import check_choice, check_int
from rewardwrap.connection import Connection
from rewardwrap.engine.reward import Batch
from rewardwrap.media.images import resize
from rewardwrap.rewards.clip_scorer import ClipScorer, ScorerOptions
from rewardwrap.rewards.goals import Goals, Texts, sentences

_OUTPUTS = {
    "progress": ("outputs_progress", "progress_pred"),
    "success": ("outputs_success", "success_probs"),
}
_SHORT_SIDE = 240  # As in Robometer's training data. Its server does not resize frames.
_ROUNDING = 0.02  # How far outside [0, 1] a server that works in bf16 can stray.


class Robometer(ClipScorer):
    """Pays the task progress that a Robometer server predicts (arXiv 2603.02115).

    A clip is sent every `every` steps, and the prediction for its last frame is the score. A step
    raises `ConnectionError` if the server does not answer.

    Args:
        url: The server's address, such as "http://localhost:8000". Frames are sent nowhere else.
        text: The task, or several wordings whose scores are averaged. With `goal_key`, a dict of
            tasks or a template.
        goal_key: The entry of the reset's options, info or observation that picks the task.
        output: "progress", or the probability of "success". Both run from 0 to 1.
        frames: The number of frames in a clip.
        every: Steps between clips.
        window: The number of steps that a clip spans, or "episode".
        batch_size: The most clips in one request.
        timeout: Seconds to wait for the server, on each try.
        retries: Further tries after a time-out, a lost connection or a busy server.
        **options: `pay`, `gamma` and the options of `Reward`. `pay` is "score", "change" (gamma *
            score - the previous score) or "end" (the score, once, at the episode's end).

    Example:
        >>> import rewardwrap as rw
        >>> reward = rw.rewards.Robometer("http://localhost:8000", "swing the pole up")
        >>> env = rw.make("Pendulum-v1", reward=reward, lag=1)  # Nothing is sent before a step.
    """

    kind = "robometer"

    def __init__(
        self,
        url: str,
        text: Texts | Mapping[Any, Texts],
        *,
        goal_key: str | None = None,
        output: str = "progress",
        frames: int = 8,
        every: int = 16,
        window: int | str = "episode",
        batch_size: int = 16,
        timeout: float = 120.0,
        retries: int = 3,
        **options: Unpack[ScorerOptions],
    ) -> None:
        super().__init__(**options)
        self._connection = Connection(url, timeout, retries)
        self._output = _OUTPUTS[check_choice("output", output, _OUTPUTS)]
        self._batch_size = check_int("batch_size", batch_size)
        self.look_at(check_int("frames", frames, minimum=2), check_int("every", every), window)
        self.declare(view=self.view._replace(upright=True))
        self._texts = Goals(self, text, goal_key, sentences, embed=list)

    def score_clips(self, clips: np.ndarray, batch: Batch) -> np.ndarray:
        if self.view.size is None and (scale := _SHORT_SIDE / min(clips.shape[2:4])) < 1:
            size = round(clips.shape[2] * scale), round(clips.shape[3] * scale)
            clips = np.array([[resize(frame, size) for frame in clip] for clip in clips])
        goals, indices = self._texts.embedded_for_batch(batch)
        texts = [goals[index] for index in indices]
        pairs = [
            (clip, text) for clip, wordings in zip(clips, texts, strict=True) for text in wordings
        ]
        batches = (pairs[i : i + self._batch_size] for i in range(0, len(pairs), self._batch_size))
        scores = np.concatenate([self._ask(part) for part in batches])
        counts = np.array([len(wordings) for wordings in texts])
        return np.add.reduceat(scores, counts.cumsum() - counts) / counts

    def _ask(self, batch: Sequence[tuple[np.ndarray, str]]) -> np.ndarray:
        reply = self._connection.request("POST", "evaluate_batch_npy", fields=_form(batch))
        (section, key), shape = self._output, (len(batch), len(batch[0][0]))
        problem = ValueError(
            f"{self._connection.url} should give {section}.{key}: numbers from 0 to 1 for "
            f"{shape[0]} clips of {shape[1]} frames. It gave {reply[:300]!r}"
        )
        try:
            values = np.array(json.loads(reply)[section][key])
        except (ValueError, LookupError, TypeError) as error:
            raise problem from error
        is_table = values.shape == shape and values.dtype.kind in "if"
        if not is_table or not (np.abs(values - 0.5) <= 0.5 + _ROUNDING).all():
            raise problem
        return values[:, -1].clip(0, 1)


def _form(batch: Sequence[tuple[np.ndarray, str]]) -> dict[str, Any]:
    """The multipart fields: for each clip, a JSON sample that names an .npy part."""
    form: dict[str, Any] = {"use_frame_steps": "false"}
    for index, (clip, text) in enumerate(batch):
        part, file = f"sample_{index}_trajectory_frames", io.BytesIO()
        np.save(file, clip)
        form[part] = (f"{part}.npy", file.getvalue(), "application/octet-stream")
        trajectory = {
            "id": str(index),
            "task": text,
            "frames": {"__numpy_file__": part},
            "frames_shape": clip.shape,
            "metadata": {"subsequence_length": len(clip)},
            "video_embeddings": None,
        }
        form[f"sample_{index}"] = json.dumps({"sample_type": "progress", "trajectory": trajectory})
    return form
