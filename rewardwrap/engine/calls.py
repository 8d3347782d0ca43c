"""Calls a reward's model, now or on a background thread, and checks what it returns."""

import concurrent.futures
import contextlib
import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from rewardwrap import arrays
from rewardwrap.arrays import Array
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.reward import Reward

Result = TypeVar("Result")


def checked_scores(reward: Reward, batch: Batch, learn: bool, reference: Array) -> Array:
    """Calls the reward, and returns its validated scores as floats on `reference`'s device."""
    try:
        if arrays.is_autocasting():
            with arrays.without_autocast():
                returned = reward.score_batch(batch, learn)
        else:
            returned = reward.score_batch(batch, learn)
        scores = arrays.floats(reference, returned)
    except Exception as error:
        error.add_note(f"This came from the reward {reward.name!r}.")
        raise
    count = len(batch.steps) if batch.num_scores is None else int(batch.num_scores.sum())
    if scores.shape != (count,):
        raise ValueError(
            f"Reward {reward.name!r} must return one value for each "
            f"{'clip' if batch.steps.ndim > 1 else 'step'}, shape ({count},), but returned shape "
            f"{tuple(scores.shape)}."
        )
    if not math.isfinite(scores[0] if count == 1 else scores.sum()):
        raise ValueError(f"Reward {reward.name!r} returned NaN or infinity: {returned!r}.")
    return scores


class Background:
    """One thread that runs jobs in order, so that timing never changes a result."""

    def __init__(self) -> None:
        self._thread: concurrent.futures.ThreadPoolExecutor | None = None

    def submit(
        self, job: Callable[[], Result], after: concurrent.futures.Future[Any] | None
    ) -> concurrent.futures.Future[Result]:
        """Runs `job` once `after` is done, which may be on the thread of another env."""
        stream = _callers_stream()

        def run() -> Result:
            concurrent.futures.wait([after] if after else [])
            with stream:
                return job()

        self._thread = self._thread or concurrent.futures.ThreadPoolExecutor(1, "rewardwrap")
        return self._thread.submit(run)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown()
            self._thread = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_thread": None}


def _callers_stream() -> contextlib.AbstractContextManager[Any]:
    """Returns the caller's CUDA stream. A new thread would use GPU 0 and its default stream."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return contextlib.nullcontext()
    return torch.cuda.stream(torch.cuda.current_stream())
