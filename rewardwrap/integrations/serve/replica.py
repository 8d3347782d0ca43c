"""A copy of the model on Ray Serve. It keeps nothing from one request to the next."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ray import serve

from rewardwrap.compat.ray import bind_to_node_address
from rewardwrap.encoders.remote import Description
from rewardwrap.integrations.serve.jobs import Job, Outcome, run
from rewardwrap.integrations.serve.served import Served


def _rows(jobs: list[Job]) -> int:
    return sum(len(job.rows) for job in jobs)


class Replica:
    """Batches the requests that arrive during a forward pass, so none waits for a full batch."""

    def __init__(self, served: Served) -> None:
        bind_to_node_address()
        self._encoder, self._thread = served.load(), ThreadPoolExecutor(1)
        self._description = self._thread.submit(served.warm_up, self._encoder).result()
        batched: Any = self.answer
        batched.set_max_batch_size(served.batch_size)

    async def describe(self) -> Description:
        return self._description

    @serve.batch(max_batch_size=1, batch_wait_timeout_s=0, batch_size_fn=_rows)  # type: ignore[untyped-decorator]
    async def answer(self, jobs: list[Job]) -> list[Outcome]:
        return await asyncio.wrap_future(self._thread.submit(run, self._encoder, jobs))
