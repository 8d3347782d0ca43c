"""Starts a local Ray that only this machine can reach, or joins a cluster."""

import contextlib
import math
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from rewardwrap.compat.ray import start_on_loopback
from rewardwrap.extras import require

_HANGUP = [] if sys.platform == "win32" else [signal.SIGHUP]


@contextlib.contextmanager
def connected(cluster: str | None) -> Iterator[Any]:
    """Yields the `ray` module, connected to `cluster` or else to a new local Ray.

    Use it for the whole life of a process: it replaces the signal handlers, and at the end it kills
    all child processes.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if cluster is None:
        # Ray reads this on import, on Linux too. Otherwise Ray replaces 127.0.0.1 by an address
        # that it finds by connecting to a public DNS server, and listens on every interface.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = require("ray", "serve")
    psutil, started = require("psutil", "serve"), set()
    try:
        for number in _HANGUP:
            if signal.getsignal(number) != signal.SIG_IGN:  # Under nohup, SIGHUP stays ignored.
                signal.signal(number, signal.default_int_handler)
        if cluster is None:
            _start(ray)
        else:
            ray.init(cluster, logging_level="warning")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has just set its own.
        # Ray's agents are listed now, as they are orphaned if a signal ends their parent.
        started = set(psutil.Process().children(recursive=True))
        yield ray
    finally:
        _stop(ray, psutil, started)


def _stop(ray: Any, psutil: Any, started: set[Any]) -> None:
    """Also kills Ray's agents, which Ray leaves running if it is interrupted while it starts."""
    for number in (signal.SIGINT, signal.SIGTERM, *_HANGUP):
        signal.signal(number, signal.SIG_IGN)
    started = {*started, *psutil.Process().children(recursive=True)}
    ray.shutdown(wait_for_processes=True)
    for process in {*started, *psutil.Process().children(recursive=True)}:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _start(ray: Any) -> None:
    # Serve itself uses deprecated parts of Ray.
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")
    start_on_loopback(ray)


def share(total: float, replicas: int) -> float:
    """Divides `total` cores or GPUs among replicas. A fraction never spans two devices."""
    if total >= replicas or not total:
        return total // replicas
    return 1000 // math.ceil(replicas / total) / 1000
