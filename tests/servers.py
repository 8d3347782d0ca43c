"""Encoder servers on loopback: the HTTP front alone in a thread, or the whole command."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import uvicorn

from rewardwrap.integrations.serve.front import Front
from rewardwrap.integrations.serve.jobs import run
from rewardwrap.integrations.serve.served import Served

SERVE = (sys.executable, "-m", "rewardwrap", "serve", "--port", "0")
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@contextlib.contextmanager
def front(encoder, name="model", batch_size=4, max_bytes=100_000, port=0):
    """Without Ray. It notes each of its `jobs`, and loses as many as `losses` says."""
    state = SimpleNamespace(jobs=[], losses=0)

    async def submit(job):
        state.jobs.append(job)
        if state.losses:
            state.losses -= 1
            raise ConnectionError("Lost.")
        return run(encoder, [job])[0]

    app = Front(encoder, Served(name, "fp32", batch_size, max_bytes).warm_up(encoder), submit)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        state.port = listener.getsockname()[1]
        state.url = f"http://127.0.0.1:{state.port}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield state
        finally:
            server.should_exit = True
            thread.join()


class Command:
    """`rewardwrap serve`, from when it has printed its `url` or has failed."""

    def __init__(self, *arguments, program=SERVE, **environment):
        self.process = psutil.Popen(
            [*program, *arguments],
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.url, self.output, self._seen = None, "", set()

    def __enter__(self):
        deadline = threading.Timer(240, self.close)
        deadline.start()
        for line in self.process.stdout:
            self.output += line
            self.processes()
            if match := re.match(r"Serving at (\S+)", line):
                self.url = match[1]
                threading.Thread(target=self.process.stdout.read, daemon=True).start()
                break
        deadline.cancel()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def processes(self, title=""):
        """Those still running, of all that it was ever seen to have started."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._seen |= {self.process, *self.process.children(recursive=True)}
        found = []
        for process in self._seen:
            with contextlib.suppress(psutil.NoSuchProcess):
                line = " ".join(process.cmdline()) if process.is_running() else ""
                found += [process] * bool(line and title in line)
        return found

    def replicas(self):
        return self.processes("ServeReplica")

    def listening(self):
        sockets = (own for process in self.processes() for own in process.net_connections())
        return {own.laddr for own in sockets if own.status == psutil.CONN_LISTEN}

    def stop(self, number):
        """A terminal sends Ctrl-C and its hang-up to the whole group. Returns the exit status."""
        self.processes()
        (os.kill if number == signal.SIGTERM else os.killpg)(self.process.pid, number)
        return self.process.wait(120)
