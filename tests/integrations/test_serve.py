"""`rewardwrap serve` on a real Ray, whose node is 127.0.0.1."""

import contextlib
import os
import re
import shutil
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from servers import LOOPBACK, SERVE, Command

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.cli import main
from rewardwrap.integrations.serve.cluster import share
from rewardwrap.integrations.serve.server import _leave_room_for_proxies, _resources
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video

CLUSTER = """
import signal
from rewardwrap.integrations.serve.cluster import connected

with connected(None) as ray:
    from ray import serve
    from ray._common.network_utils import find_free_port

    serve.start(http_options={"host": "127.0.0.1", "port": find_free_port()})

    @serve.deployment(ray_actor_options={"num_cpus": 0})
    class Other:
        def __init__(self):
            from rewardwrap.integrations.serve.replica import bind_to_node_address

            bind_to_node_address()

    serve.run(Other.bind())
    print("Serving at", ray.get_runtime_context().gcs_address, flush=True)
    signal.pause()
"""


LATER = """
import signal, sys
from rewardwrap.integrations.serve.cluster import connected

with connected(None) as ray:
    from ray import serve

    print("Serving at", ray.get_runtime_context().gcs_address, flush=True)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.pause()
    sys.exit(0 if serve.status().proxies else 1)
"""


def rewards_of(spec, before_step=lambda step: None):
    with rw.make("Pendulum-v1", reward=spec) as env:
        env.reset(seed=0)
        paid = []
        for step in range(12):
            before_step(step)
            paid.append(env.step(np.ones(1, np.float32))[1])
    return paid


def check_a_killed_replica_loses_no_reward(command, spec):
    """All replicas are frozen before step 5 and killed during it, so its request dies with one."""
    doomed = command.replicas()

    def before_step(step):
        if step == 5:
            for replica in doomed:
                replica.suspend()
                threading.Timer(0.7, replica.kill).start()

    served = rewards_of({**spec, "encoder": command.url}, before_step)
    assert served == pytest.approx(rewards_of(spec), abs=1e-5)
    assert len(set(served)) > 6
    assert doomed and command.replicas() and not set(doomed) & set(command.replicas())


def check_nothing_is_left(command, number):
    assert command.stop(number) == 0
    assert command.processes() == []


@pytest.fixture(scope="module")
def pixels():
    with Command("pixels", "--batch-size", "8") as command:
        assert command.url, command.output
        yield command
        check_nothing_is_left(command, signal.SIGTERM)


@pytest.fixture(scope="module")
def frames(demo):
    return read_video(demo, View((224, 224)))[:50:3]


def test_every_port_is_on_loopback_and_there_is_no_dashboard(pixels):
    addresses = pixels.listening()
    assert len(addresses) > 5 and {address.ip for address in addresses} <= LOOPBACK
    assert pixels.processes("gcs_server") and not pixels.processes("dashboard.py")


def test_clients_with_unlike_shapes_share_the_server(pixels):
    local, served = encoders.load("pixels"), encoders.load(pixels.url)

    def agrees(seed):
        shape = (1 + seed % 11, 1, 8 + seed % 3, 8, 3)
        clips = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        return torch.equal(served.embed(clips), local.embed(clips))

    with ThreadPoolExecutor(8) as clients:
        assert all(clients.map(agrees, range(66)))


def test_a_killed_replica_loses_no_reward(pixels, demo):
    spec = {"type": "tracking", "encoder": "pixels", "demo": demo, "align": "time"}
    check_a_killed_replica_loses_no_reward(pixels, spec)


@pytest.mark.parametrize(
    ("total", "replicas", "each"), [(0, 2, 0), (8, 3, 2), (2, 2, 1), (2, 3, 0.5), (1, 6, 0.166)]
)
def test_a_share_never_spans_two_devices(total, replicas, each):
    assert share(total, replicas) == each


def test_each_replica_gets_a_gpu_where_there_are_any():
    machine = {"CPU": 16, "GPU": 4}
    assert _resources(machine, 2, None, is_local=True) == {"num_cpus": 8, "num_gpus": 1}
    assert _resources(machine, 8, None, is_local=False) == {"num_cpus": 1, "num_gpus": 0.5}
    assert _resources(machine, 8, 1, is_local=False) == {"num_cpus": 1, "num_gpus": 1}
    with pytest.raises(ValueError, match=r"sees 4 GPUs.* at most 0\.5, got 1"):
        _resources(machine, 8, 1, is_local=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dinov", "Did you mean 'dinov"),
        ("pixels --replicas 0", "replicas must be"),
        ("pixels --gpus 2", "gpus must be"),
        ("pixels --batch-size 0", "batch_size must be"),
        ("pixels --precision half", "Unknown precision"),
        ("pixels --max-request-mb 0", "max_request_mb must be"),
        ("pixels --port 70000", "port must be"),
        ("pixels --port {taken}", "already in use"),
        ("pixels --port 0", r'pip install "ray\[serve\]>='),
    ],
)
def test_mistakes_are_caught_before_ray_starts(arguments, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match=message):
        main(["serve", *arguments.format(taken=taken.getsockname()[1]).split()])


@pytest.mark.slow
def test_dinov2_on_two_replicas(frames, demo):
    common = {"encoder": "dinov2", "precision": "fp32", "size": 56}
    with Command("dinov2", "--replicas", "2", "--precision", "fp32") as command:
        for goal in (
            {"type": "similarity", "image": frames[-1]},
            {"type": "tracking", "demo": frames[::2]},
            {"type": "progress", "demo": frames},
        ):
            served = rw.score({**goal, **common, "encoder": command.url}, frames)
            assert served == pytest.approx(rw.score({**goal, **common}, frames), abs=1e-5)
        assert len(command.replicas()) == 2
        check_a_killed_replica_loses_no_reward(
            command, {"type": "similarity", "image": demo, **common}
        )
        check_nothing_is_left(command, signal.SIGINT)


@pytest.mark.slow
def test_xclip_by_text_and_by_video(frames):
    common = {"type": "similarity", "encoder": "xclip", "precision": "fp32", "every": 8}
    with Command("xclip", "--precision", "fp32") as command:
        for goal in ({"text": ["a pendulum swings", "a stick"]}, {"video": frames[::-1]}):
            served = rw.score({**goal, **common, "encoder": command.url}, frames)
            assert served == pytest.approx(rw.score({**goal, **common}, frames), abs=1e-5)
        with pytest.raises(ValueError, match="reads 77 tokens"):
            encoders.load(command.url).embed_text(["up " * 80])
        with pytest.raises(ValueError, match="clips of 8 frames, got 4"):
            rw.rewards.Similarity(command.url, text="up", frames=4)


@pytest.mark.slow
def test_joining_a_cluster_leaves_its_other_applications_running():
    with Command(program=[sys.executable, "-c", CLUSTER]) as host:
        others = host.replicas()
        assert len(others) == 1, host.output
        local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        with Command("pixels", "--cluster", host.url, **local) as guest:
            assert guest.url, guest.output
            clips = np.full((1, 1, 8, 8, 3), 255, np.uint8)
            assert encoders.load(guest.url).embed(clips).tolist() == [[1] * 192]
            (own,) = set(host.replicas()) - set(others)
            check_nothing_is_left(guest, signal.SIGTERM)
        own.wait(20)
        assert host.replicas() == others


@pytest.mark.slow
def test_being_first_on_a_cluster_leaves_http_on_for_later_applications():
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        Command(program=[sys.executable, "-c", LATER]) as host,
        Command("pixels", "--cluster", host.url, **local) as guest,
    ):
        assert guest.url, guest.output
        host.process.send_signal(signal.SIGUSR1)
        assert host.process.wait(120) == 0


def test_the_port_of_rays_own_proxy_is_left_to_it():
    _leave_room_for_proxies("127.0.0.1", 8001)
    with pytest.raises(ValueError, match="another --port"):
        _leave_room_for_proxies("127.0.0.1", 8000)


@pytest.mark.slow
def test_closing_the_terminal_leaves_nothing():
    with Command("pixels") as command:
        assert command.processes("agent.py")
        command.stop(signal.SIGHUP)
        psutil.wait_procs(command.processes(), timeout=2)
        assert command.processes() == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_start_leaves_nothing(number):
    with contextlib.closing(Command("pixels")) as command:
        while not command.processes("agent.py") and command.process.poll() is None:
            time.sleep(0.05)
        assert command.processes("agent.py")
        command.stop(number)
        psutil.wait_procs(command.processes(), timeout=2)
        assert command.processes() == []


@pytest.mark.slow
def test_weights_that_do_not_load_stop_the_server(tmp_path):
    (weights := tmp_path / "s3d.pth").write_bytes(b"not a checkpoint")
    with Command(f'{{"model": "s3d", "weights": "{weights}"}}') as command:
        assert command.process.wait() == 1
        assert re.search(r"rewardwrap: The replicas did not start.*s3d\.pth", command.output)
        assert command.processes() == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_but_loopback_is_contacted(tmp_path):
    calls = "trace=connect,bind,sendto,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", tmp_path / "calls"]
    with Command("pixels", program=[*strace, *SERVE]) as command:
        encoders.load(command.url).embed(np.ones((1, 1, 8, 8, 3), "u1"))
        command.process.children()[0].terminate()
        assert command.process.wait(120) == 0
    addresses = re.findall(
        r'inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', (tmp_path / "calls").read_text()
    )
    assert addresses and set(addresses) <= LOOPBACK
