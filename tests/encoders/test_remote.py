"""The client and the HTTP front of `rewardwrap serve`, without Ray."""

import http.client
import json
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from scenes import EXPERTS, marching, settings_for, spec_for
from servers import front

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.encoders.base import Frozen, Runtime
from rewardwrap.encoders.placement import Placement
from rewardwrap.integrations.serve.jobs import Job, run
from rewardwrap.rewards import fitting


class Reader(Frozen):
    """Embeds a clip as 16 means of its pixels, and the text "p" as axis p. It notes each pass."""

    size, patch, reads_text = (8, 8), 4, True

    def __init__(self, frames=1):
        super().__init__(Runtime(Placement("cpu", "fp32"), 64))
        self.frames, self.passes = frames, []

    def forward(self, pixels):
        self.passes.append(len(pixels))
        return pixels.reshape(len(pixels), 16, -1).mean(-1) + torch.arange(16) / 16

    def embed_text(self, texts):
        return torch.eye(16)[[int(text) for text in texts]]


class Adapter(Reader):
    """As in X-CLIP, the text depends on the clip."""

    def embed_with_text(self, clips, text):
        seen = self.embed(clips)
        return seen, text + seen[:, None] ** 2


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)


FRAMES = noise(13, 8, 8)


@pytest.fixture(scope="module")
def server():
    with front(Adapter(2)) as server:
        yield server


def post(server, path, body, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("POST", path, body, headers)
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode(errors="replace")


@pytest.mark.parametrize(
    ("encoder", "spec"),
    [
        (Reader(), {"type": "similarity", "text": list("123456"), "baseline": "7", "every": 9}),
        (Adapter(2), {"type": "similarity", "text": ["1", "2"], "baseline": "7", "every": 2}),
        (Reader(), {"type": "similarity", "image": FRAMES[3], "frames": 2, "every": 2, "size": 4}),
        (Reader(2), {"type": "similarity", "video": FRAMES[::-1], "every": 4}),
        (Reader(), {"type": "tracking", "demo": FRAMES[::2]}),
        (Reader(), {"type": "progress", "demo": FRAMES}),
    ],
    ids=["text", "adapted text", "image", "video", "tracking", "progress"],
)
def test_rewards_equal_local_ones(encoder, spec):
    local = rw.score({**spec, "encoder": encoder}, FRAMES)
    with front(encoder) as server:
        assert rw.score({**spec, "encoder": server.url}, FRAMES) == pytest.approx(local, abs=1e-6)
    assert server.jobs and np.ptp(local) > 0


@pytest.mark.parametrize("prompt", [{"text": "5"}, {}], ids=["text", "video"])
def test_genrl_equals_the_local_one(prompt):
    local = rw.score(spec_for("genrl", **prompt, encoder=Reader(2)), marching(6))
    with front(Reader(2)) as server:
        served = rw.score(spec_for("genrl", **prompt, encoder=server.url), marching(6))
    assert served == pytest.approx(local, abs=1e-6)


def test_forward_backward_sees_what_the_local_one_does():
    with front(Reader()) as server:
        served = rw.rewards.ForwardBackward(FRAMES, encoder=server.url).features(FRAMES)
    local = rw.rewards.ForwardBackward(FRAMES, encoder=Reader()).features(FRAMES)
    assert served == pytest.approx(local, abs=1e-6)


def test_a_genrl_model_remembers_the_address_that_it_was_fitted_with(server, tmp_path):
    model = fitting.fit(
        "genrl", EXPERTS, tmp_path / "m", **settings_for("genrl", encoder=server.url)
    )
    server.jobs.clear()
    rw.score({"type": "genrl", "model": model, "text": "5"}, marching(6))
    assert [job.rows for job in server.jobs] == [("5",)]


@pytest.mark.parametrize(
    ("batch_size", "side", "sent"), [(16, 8, [4, 3]), (3, 8, [3, 3, 1]), (16, 80, [2, 2, 2, 1])]
)
def test_the_client_splits_by_count_and_by_bytes(server, batch_size, side, sent):
    clips, text = noise(7, 2, side, side), torch.eye(16)[:3]
    server.jobs.clear()
    served = encoders.load(server.url, batch_size=batch_size).embed_with_text(clips, text)
    torch.testing.assert_close(served, Adapter(2).embed_with_text(clips, text))
    assert [len(job.rows) for job in server.jobs] == sent


def test_a_batch_of_unlike_jobs_is_neither_mixed_up_nor_failed_by_one():
    texts = np.eye(16, dtype="f4")
    good = [Job(noise(b, 2, side, side)) for b, side in [(1, 8), (2, 4), (3, 8)]]
    good += [Job(noise(b, 2, 8, 8), texts[n : n + 2]) for b, n in [(2, 0), (4, 1), (5, 0)]]
    good += [Job(("1", "2")), Job(("3",))]
    bad = [Job(noise(1, 2, 6, 6)), Job(("up",)), Job(noise(1, 2, 8, 8), texts[:1, :5])]
    outcomes = run(encoder := Adapter(2), [*good[:2], *bad, *good[2:]])
    assert sorted(encoder.passes) == [1, 2, 1 + 3, 4, 2 + 5]
    assert [type(outcome) for outcome in outcomes[2:5]] == [ValueError, ValueError, RuntimeError]
    for job, outcome in zip(good, outcomes[:2] + outcomes[5:], strict=True):
        np.testing.assert_equal(outcome, run(encoder, [job])[0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 6}, ValueError, "a multiple of 4, such as 4 or 8"),
        ({"size": 400}, ValueError, "takes 0.96 MB, but .* takes 0.1 MB.* --max-request-mb"),
        ({"precision": "bf16"}, ValueError, "runs in fp32.* --precision bf16"),
        ({"text": "up"}, ValueError, "invalid literal for int.*'up'"),
        ({"text": "99"}, ConnectionError, "500: The encoder failed: IndexError"),
    ],
)
def test_the_reason_reaches_the_user(server, options, error, message):
    with pytest.raises(error, match=message):
        rw.score({"type": "similarity", "encoder": server.url, "text": "1", **options}, FRAMES)


def test_an_address_that_leads_to_no_encoder(server):
    with pytest.raises(ValueError, match=f'in full, as "{server.url}"'):
        encoders.load(server.url.removeprefix("http://"))
    with pytest.raises(ConnectionError, match="answered 404"):
        encoders.load(f"{server.url}/other")
    with pytest.raises(ValueError, match="Unknown Remote option 'tokens'"):
        encoders.load({"model": server.url, "tokens": "patches"})
    with pytest.raises(ValueError, match="compares single frames"):
        rw.rewards.Tracking(FRAMES, encoder=server.url)


def test_a_lost_request_is_sent_again_but_not_for_ever(server):
    encoder, clips = encoders.load({"model": server.url, "retries": 1}), noise(1, 2, 8, 8)
    server.losses = 1
    assert torch.equal(encoder.embed(clips), Adapter(2).embed(clips))
    server.losses = 2
    with pytest.raises(ConnectionError, match="in 2 tries"):
        encoder.embed(clips)


def test_a_restarted_server_must_run_the_same_model():
    with front(Reader()) as first:
        encoder = pickle.loads(pickle.dumps(encoders.load(first.url)))
        before = encoder.embed(FRAMES[:, None])
    with front(Reader(), port=first.port):
        assert torch.equal(encoder.embed(FRAMES[:, None]), before)
    with front(Reader(), "another", port=first.port), pytest.raises(ValueError, match="another"):
        encoder.embed(FRAMES[:, None])


def test_forked_workers_get_their_own_replies(server):
    encoder = encoders.load(server.url)

    def work(text):
        sys.exit(any(encoder.embed_text([text]).argmax() != int(text) for _ in range(30)))

    workers = [multiprocessing.get_context("fork").Process(target=work, args=[t]) for t in "123"]
    for worker in workers:
        worker.daemon = True
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


@pytest.mark.slow
def test_the_client_needs_no_ray(server):
    code = (
        "import sys; sys.modules.update(ray=None, starlette=None, uvicorn=None);"
        "from rewardwrap import encoders;"
        f"print(encoders.load({server.url!r}).embed_text(['5']).argmax())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tensor(5)\n"


def arrays(clips=None, **others):
    return safetensors.numpy.save(
        {"clips": noise(1, 2, 8, 8) if clips is None else clips, **others}
    )


BAD = [
    ("/embed", b"", "not safetensors"),
    ("/embed", arrays()[:-1], "not safetensors"),
    ("/embed", pickle.dumps({"clips": noise(1, 2, 8, 8)}), "not safetensors"),
    ("/embed", safetensors.torch.save({"clips": torch.ones(1).bfloat16()}), "not safetensors"),
    ("/embed", arrays(frames=np.ones(1)), "takes the arrays"),
    ("/embed", arrays(noise(1, 2, 8, 8) / 255), "must be uint8"),
    ("/embed", arrays(noise(2, 8, 8)), "must be uint8"),
    ("/embed", arrays(noise(1, 0, 8, 8)), "must be uint8"),
    ("/embed", arrays(noise(1, 2, 6, 6)), "multiple of 4"),
    ("/embed", arrays(noise(5, 2, 8, 8)), "Send 1 to 4"),
    ("/embed", arrays(text=np.ones(16, "f4")), "text must be"),
    ("/embed", arrays(text=np.ones((1025, 16), "f4")), "text must be"),
    ("/embed_text", b"up", "not JSON"),
    ("/embed_text", b"[" * 50_000, "not JSON"),
    ("/embed_text", b'"up"', "list of sentences"),
    ("/embed_text", b"[1]", "list of sentences"),
    ("/embed_text", b"[]", "Send 1 to 4"),
    ("/check", b"[]", "Send JSON such as"),
    ("/check", json.dumps({"frames": 0, "size": 8}), "frames must be"),
]


@pytest.mark.parametrize(("path", "body", "message"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_request_never_reaches_the_model(server, path, body, message):
    server.jobs.clear()
    status, text = post(server, path, body)
    assert (status, server.jobs) == (400, [])
    assert message in text


def test_too_large_a_request_is_refused_before_it_ends(server):
    assert post(server, "/embed", b"", **{"Content-Length": "100001"})[0] == 413
    unfinished = b"%x\r\n%s\r\n" % (100_001, bytes(100_001))
    assert post(server, "/embed", unfinished, **{"Transfer-Encoding": "chunked"})[0] == 413


def test_a_stalled_upload_is_dropped(monkeypatch):
    monkeypatch.setattr("rewardwrap.integrations.serve.front.STALL_SECONDS", 0.1)
    with front(Reader()) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
        connection.request("POST", "/embed", b"half", {"Content-Length": "8"})
        response = connection.getresponse()
        assert (response.status, response.will_close) == (408, True)
