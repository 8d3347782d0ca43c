"""Against a server of our own on the loopback interface, which speaks Robometer's protocol."""

import email
import http.server
import io
import json
import threading

import numpy as np
import pytest
from dials import video
from fakes import Counter, counted, episode

import rewardwrap as rw


class Handler(http.server.BaseHTTPRequestHandler):
    """A frame's progress is its pixel value over the number in the task."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in email.message_from_bytes(head + body).get_payload()
        }
        assert (self.path, form["use_frame_steps"]) == ("/evaluate_batch_npy", b"false")
        samples = [self.sample(form, index) for index in range(len(form) // 2)]
        self.server.requests.append([levels.tolist() for levels, _ in samples])
        progress = np.array([levels / float(task) for levels, task in samples])
        answer = {
            "outputs_progress": {"progress_pred": progress.tolist()},
            "outputs_success": {"success_probs": (1 - progress).tolist()},
            "outputs_preference": None,
        }
        status, text = (
            self.server.script.pop(0) if self.server.script else (200, json.dumps(answer))
        )
        if status == "hang":
            self.server.done.wait()
        elif status != "drop":
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

    def sample(self, form, index):
        sample = json.loads(form[f"sample_{index}"])
        trajectory = sample["trajectory"]
        frames = np.load(io.BytesIO(form[trajectory["frames"]["__numpy_file__"]]))
        assert (sample["sample_type"], frames.dtype) == ("progress", np.uint8)
        assert trajectory["frames_shape"] == [*frames.shape]
        self.server.size = frames.shape[1:3]
        assert trajectory["metadata"]["subsequence_length"] == len(frames)
        return frames[:, 0, 0, 0], trajectory["task"]

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script, server.done = [], [], threading.Event()
        url = f"http://127.0.0.1:{server.server_port}/"
        server.spec = {"type": "robometer", "url": url, "text": "100", "frames": 2, "every": 1}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.done.set()
        server.shutdown()


def test_sends_the_episode_so_far_and_starts_over(server):
    env = rw.wrap(Counter([5, 2]), reward={**server.spec, "frames": 3, "every": 2})
    assert [episode(env)[0] for _ in range(2)] == [[0, 0.02, 0, 0.04, 0.05], [0, 0.02]]
    assert server.requests == [[[0, 1, 2]], [[0, 2, 4]], [[0, 2, 5]], [[0, 1, 2]]]


@pytest.mark.parametrize(("window", "sent"), [("episode", range(0, 71, 10)), (8, range(63, 71))])
def test_a_prefix_or_a_sliding_window(server, window, sent):
    rw.score({**server.spec, "frames": 8, "every": 7, "window": window}, counted(70))
    assert server.requests[-1] == [list(sent)]


def test_change_and_success_and_a_task_for_each_episode(server):
    change = {**server.spec, "pay": "change"}
    assert rw.score(change, video(10, 40, 40)) == pytest.approx([0.3, 0])
    success = {**server.spec, "output": "success", "text": {"a": "10", "b": "20"}, "goal_key": "k"}
    assert rw.score(success, video(0, 5), options={"k": "b"}) == pytest.approx([0.75])


@pytest.mark.parametrize(
    ("own", "size", "sent"),
    [((480, 640), None, (240, 320)), ((100, 400), None, (100, 400)), ((480, 640), 300, (300, 300))],
)
def test_large_frames_are_shrunk_to_the_size_of_its_data(server, own, size, sent):
    rw.score({**server.spec, "size": size}, np.zeros((2, *own, 3), np.uint8))
    assert server.size == sent


def test_wordings_are_averaged_and_requests_hold_at_most_a_batch(server):
    spec = {**server.spec, "text": ["10", "20", "40"], "batch_size": 4, "pay": "change"}
    assert rw.score(spec, video(0, 6)) == pytest.approx([(0.6 + 0.3 + 0.15) / 3])
    assert [len(request) for request in server.requests] == [4, 2]


@pytest.mark.parametrize("trouble", [503, "drop", "hang"])
def test_retries_are_bounded(server, trouble):
    spec = {**server.spec, "retries": 1, "timeout": 0.5}
    server.script = [(trouble, "")]
    assert rw.score(spec, video(0, 50)).tolist() == [0.5]
    server.script = [(trouble, "")] * 3
    with pytest.raises(ConnectionError, match="in 2 tries"):
        rw.score(spec, video(0, 50))
    assert len(server.requests) == 4


@pytest.mark.parametrize("status", [307, 404, 500])
def test_errors_and_redirects_are_reported_at_once(server, status):
    server.script = [(status, "the reason")]
    with pytest.raises(ConnectionError, match=f"{status}.*the reason"):
        rw.score(server.spec, video(0, 1))
    assert len(server.requests) == 1


TABLES = ["[]", "[[]]", "[[0.1]]", "[0, 1]", "[[0, 1], [0]]", "[[0, NaN]]", "[[0, null]]"]
TABLES += ['[[0, "1"]]', "[[0, 57]]", "[[0, 1], [0, 1]]", "[[true, false]]"]


@pytest.mark.parametrize(
    "reply",
    ["", "<html>", "[]", "{}", '{"outputs_progress": null}']
    + [f'{{"outputs_progress": {{"progress_pred": {table}}}}}' for table in TABLES],
)
def test_a_malformed_reply_raises(server, reply):
    server.script = [(200, reply)]
    with pytest.raises(ValueError, match=r"should give outputs_progress\.progress_pred"):
        rw.score(server.spec, video(0, 1))


@pytest.mark.parametrize("url", [{}, {"url": None}, {"url": "localhost:8000"}, {"url": "http://"}])
def test_the_address_must_be_given_in_full(url):
    with pytest.raises((ValueError, TypeError), match="url"):
        rw.rewards.build({"type": "robometer", "text": "a", **url})
