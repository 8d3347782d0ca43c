"""Starts and stops worker processes, so that none hangs the trainer or outlives it."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from rewardwrap.checks import check_positive

MODES = ("sync", "async")
START_METHOD = "spawn"  # A forked worker hangs in its first render if the parent has rendered.
TIMEOUT = 600.0
GRACE = 10.0  # Seconds that the envs get to close themselves.


@contextlib.contextmanager
def starting() -> Iterator[None]:
    """Keeps workers that start in this block from importing the user's script, and so torch.

    Classes and functions of the script still reach them, because cloudpickle sends their code.
    """
    script = vars(sys.modules["__main__"])
    origin: dict[str, Any] = {
        name: script[name] for name in ("__spec__", "__file__") if name in script
    }
    script.update(dict.fromkeys(origin))
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise RuntimeError("A worker failed to make its env. Its error is shown above.") from error
    finally:
        script.update(origin)


class Supervisor:
    """Monitors workers. Its `pipes` replace theirs, and raise if a worker dies or times out."""

    def __init__(self, processes: Sequence[Any], pipes: Sequence[Any], timeout: float) -> None:
        self.timeout = check_positive("timeout", timeout)
        self._processes, self._pipes = list(processes), list(pipes)
        self.pipes: list[Any] = [_Pipe(self, row, pipe) for row, pipe in enumerate(pipes)]

    def stop(self, grace: float = GRACE) -> None:
        """Asks each worker to close its env, and kills those still running after `grace`."""
        try:
            for pipe in self._pipes if grace else ():
                with contextlib.suppress(OSError):
                    pipe.send(("close", None))
            deadline = time.monotonic() + grace
            for process in self._processes:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for process, pipe in zip(self._processes, self._pipes, strict=True):
                process.kill()
                process.join()
                pipe.close()

    def fail(self, row: int, error: BaseException) -> NoReturn:
        """Stops all workers and raises, as an interrupted exchange leaves the envs out of sync."""
        if not isinstance(error, TimeoutError | KeyboardInterrupt):
            self._processes[row].join(1)
        self.stop(grace=0)
        if isinstance(error, TimeoutError | KeyboardInterrupt):
            raise error
        raise RuntimeError(
            f"The worker of env {row} has died, with exit code {self._processes[row].exitcode}, so "
            "all were stopped. Code -9 often means too little memory; other errors are shown above."
        ) from error


class _Pipe:
    def __init__(self, supervisor: Supervisor, row: int, pipe: Any) -> None:
        self._supervisor, self._row, self._pipe = supervisor, row, pipe

    def send(self, message: Any) -> None:
        try:
            self._pipe.send(message)
        except (OSError, KeyboardInterrupt) as error:
            self._supervisor.fail(self._row, error)

    def recv(self) -> Any:
        try:
            if not self._pipe.poll(self._supervisor.timeout):
                raise TimeoutError(
                    f"The worker of env {self._row} did not answer in "
                    f"{self._supervisor.timeout:g} s, so all were stopped. If it renders, try "
                    "another MUJOCO_GL; if it is only slow, raise timeout=."
                )
            return self._pipe.recv()
        except (EOFError, OSError, KeyboardInterrupt) as error:
            self._supervisor.fail(self._row, error)

    def poll(self, timeout: float) -> bool:
        return self._pipe.poll(timeout)

    def close(self) -> None:
        self._pipe.close()

    @property
    def closed(self) -> bool:
        return self._pipe.closed
