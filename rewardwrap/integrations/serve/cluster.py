"""Starts a Ray that only this machine can reach, or joins a cluster, and shares out its GPUs."""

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
    """The `ray` module, connected to `cluster` or else to a new Ray.

    It is for the whole life of a process: it takes over its signals, and ends all its children.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if cluster is None:
        # Read on import, on Linux too. Otherwise Ray swaps 127.0.0.1 for an address that it finds
        # by connecting to a public DNS server, and listens on every interface.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = require("ray", "serve")
    psutil, started = require("psutil", "serve"), set()
    try:
        for number in _HANGUP:
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup has it ignored.
                signal.signal(number, signal.default_int_handler)
        if cluster is None:
            _start(ray)
        else:
            ray.init(cluster, logging_level="warning")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has just set its own.
        # Ray's agents stop being our children once a signal to the group has ended their parent.
        started = set(psutil.Process().children(recursive=True))
        yield ray
    finally:
        _stop(ray, psutil, started)


def _stop(ray: Any, psutil: Any, started: set[Any]) -> None:
    """Ray alone leaves its agents running when it is interrupted as it starts."""
    for number in (signal.SIGINT, signal.SIGTERM, *_HANGUP):
        signal.signal(number, signal.SIG_IGN)
    started = {*started, *psutil.Process().children(recursive=True)}
    ray.shutdown(wait_for_processes=True)
    for process in {*started, *psutil.Process().children(recursive=True)}:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _start(ray: Any) -> None:
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Serve's own, of Ray.
    start_on_loopback(ray)


def share(total: float, replicas: int) -> float:
    """The most of `total` cores or GPUs that each replica can have. A fraction lies within one."""
    if total >= replicas or not total:
        return total // replicas
    return 1000 // math.ceil(replicas / total) / 1000
