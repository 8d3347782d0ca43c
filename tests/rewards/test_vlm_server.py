"""The vlm reward against a chat server of our own on the loopback interface."""

import base64
import email.utils
import http.server
import io
import json
import math
import os
import pickle
import threading
import time
import traceback
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from dials import video
from fakes import Counter, episode
from PIL import Image

import rewardwrap as rw
from rewardwrap import connection
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video

KEY = "made-up-key-123"


def listing(chances):
    listed = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
    return json.dumps({"choices": [{"logprobs": {"content": [{"top_logprobs": listed}]}}]})


class Handler(http.server.BaseHTTPRequestHandler):
    """The last frame's value v and the prompt's number n give a score of (v + 1) / n."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *images, text = body["messages"][0]["content"]
        files = (base64.b64decode(i["image_url"]["url"].split(";base64,")[1]) for i in images)
        frames = [np.array(Image.open(io.BytesIO(file))) for file in files]
        request = SimpleNamespace(body=body, frames=frames, path=self.path, text=text["text"])
        request.key = self.headers["Authorization"]
        self.server.requests.append(request)
        self.server.gate()
        if self.server.script:
            status, reply, *wait = self.server.script.pop(0)
        else:
            score = (int(frames[-1][0, 0, 0]) + 1) / int("".join(filter(str.isdigit, request.text)))
            asked = {" Yes": score / 4, "yes": score / 4, "No": (1 - score) / 2, "It": 0.3}
            chances = asked if "Yes" in request.text else {" True": score, "It": 0.01}
            status, reply, wait = 200, listing(chances), []
        self.send_response(status)
        self.send_header(*(("Retry-After", wait[0]) if wait else ("Location", "/elsewhere")))
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("REWARDWRAP_API_KEY", raising=False)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(16)
        server.requests, server.script, server.gate, server.waits = [], [], lambda: None, []
        monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=server.waits.append))
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.base = {"type": "vlm", "url": server.url, "model": "m"}
        server.spec = {**server.base, "question": "10?"}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "paid"),
    [
        ({}, [0.2, 0.3, 0.4]),
        ({"every": 2}, [0, 0.5, 0.4]),
        ({"pay": "change"}, [0.1, 0.1, 0.1]),
        ({"pay": "end"}, [0, 0, 0.4]),
        ({"question": ["10?", "20?"]}, [0.15, 0.225, 0.3]),
        ({"output": "log_probability"}, np.log([0.2, 0.3, 0.4])),
        ({"question": None, "text": "10", "every": 2, "frames": 2}, [0, 0.3, 0.4]),
        ({"question": None, "text": "10", "pay": "change"}, [0, 0, 0.3]),
    ],
)
def test_what_two_episodes_are_paid(server, options, paid):
    env = rw.wrap(Counter(3), reward={**server.spec, **options})
    for _ in range(2):
        assert episode(env)[0] == pytest.approx(paid)


def test_with_lag_the_same_scores_are_paid_later(server):
    rewards, _ = episode(rw.wrap(Counter(3), reward=server.spec, lag=1))
    assert rewards == pytest.approx([0, 0.2, 0.7])


def test_a_student_learns_the_answers_from_a_share_of_the_frames(server):
    env = rw.wrap(Counter(4), reward={**server.spec, "distill": 0.5})
    paid = [episode(env, seed)[0] for seed in range(100)]
    assert len(server.requests) <= 200
    assert paid[-1] == pytest.approx([0.2, 0.3, 0.4, 0.5], abs=0.03)


def test_each_episode_brings_its_own_sentence(server):
    env = rw.wrap(Counter(1), reward={**server.spec, "question": "Is it {n}?", "goal_key": "n"})
    for number in (10, 40):
        env.reset(options={"n": str(number)})
        assert env.step(env.action_space.sample())[1] == pytest.approx(2 / number)
    assert server.requests[-1].text == "Is it 40? Answer Yes or No."


def test_eight_envs_are_asked_at_once_and_each_gets_its_own_answer(server):
    class Numbered(Counter):
        def reset(self, **arguments):
            observation, info = super().reset(**arguments)
            return observation, {**info, "n": self.number}

    def make(number):
        env = Numbered(3)
        env.number = number
        return env

    goals = {n: [f"{n}?"] * (1 + (n > 13)) for n in range(10, 18)}
    envs = gym.vector.SyncVectorEnv([lambda n=n: make(n) for n in goals])
    envs = rw.wrap(envs, reward={**server.spec, "question": goals, "goal_key": "n"})
    envs.reset(seed=0)
    server.gate = threading.Barrier(4, timeout=20).wait
    assert envs.step(envs.action_space.sample())[1] == pytest.approx([2 / n for n in goals])


def test_several_cameras_arrive_side_by_side(server):
    spec = {**server.spec, "question": "1000?", "camera": ["side", "back"], "size": (16, 32)}
    with rw.make("rewardwrap/walker-stand-v0", reward=spec, quality="draft") as env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
    [frame] = server.requests[0].frames
    assert frame.shape == (16, 32, 3) and (frame[:, :16] != frame[:, 16:]).any()


@pytest.mark.parametrize(("end", "path"), [("", "/v1"), ("/v1/", "/v1"), ("/api/v2", "/api/v2")])
def test_the_request(server, end, path):
    extra = {"max_tokens": None, "continue_final_message": True}
    spec = {**server.base, "url": server.url + end, "text": "10", "prompt": "Done {}:", "frames": 3}
    frames = np.random.default_rng(0).integers(5, size=(3, 6, 8, 3), dtype=np.uint8)
    rw.score({**spec, "every": 2, "extra_body": extra}, frames)
    [request] = server.requests
    assert (request.path, request.text) == (f"{path}/chat/completions", "Done 10:")
    assert np.array_equal(request.frames, frames)
    del request.body["messages"]
    fields = {"model": "m", "temperature": 1, "logprobs": True, "top_logprobs": 20}
    assert request.body == {**fields, "continue_final_message": True}


@pytest.mark.parametrize(
    ("goal", "chances", "score"),
    [
        ("question", {"Yes": 0.6, "It": 0.1}, 0.6 / 0.7),
        ("question", {"No": 0.6, "It": 0.35}, 0.05 / 0.65),
        ("question", {"Yes": 1}, 1),
        ("text", {"False": 0.6, "It": 0.1}, 0.1),
    ],
)
def test_an_unlisted_answer_gets_the_most_that_it_could_have(server, goal, chances, score):
    server.script = [(200, listing(chances))]
    assert rw.score({**server.base, goal: "a"}, video(0, 1)) == pytest.approx([score])


def test_a_reply_with_neither_answer_raises(server):
    server.script = [(200, listing({"<think>": 0.9, "Yesterday": 0.1}))]
    with pytest.raises(ValueError, match=r"Neither .*<think>"):
        rw.score(server.spec, video(0, 1))


NOT_CHANCES = [listing(c) for c in ({}, {"Yes": math.nan}, {"Yes": 0.9, "No": 0.9})]


@pytest.mark.parametrize("reply", ["", "<html>", '{"choices": [{"logprobs": null}]}', *NOT_CHANCES])
def test_a_reply_without_log_probabilities_raises(server, reply):
    server.script = [(200, reply)]
    with pytest.raises(ValueError, match="should give log-probabilities"):
        rw.score(server.spec, video(0, 1))


def test_retries_wait_as_asked_but_no_longer_than_the_timeout(server):
    soon = email.utils.formatdate(time.time() + 50, usegmt=True)
    server.script = [
        (429, "", "3"),
        (503, "", "999"),
        (429, "", "later"),
        (502, ""),
        (429, "", soon),
    ]
    assert rw.score({**server.spec, "timeout": 60}, video(0, 1)) == pytest.approx([0.2])
    assert server.waits[:4] == [3, 60, 2, 4] and 20 < server.waits[4] <= 50


def test_retries_are_bounded_and_a_failure_ends_the_batch(server):
    server.script = [(429, "over the quota", "1")] * 99
    with pytest.raises(ConnectionError, match=r"in 3 tries.*over the quota"):
        rw.score({**server.spec, "retries": 2, "batch_size": 1, "every": 30}, video(*[0] * 31))
    assert len(server.requests) < 30


def test_only_the_named_key_is_sent_and_it_is_never_kept(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rw.score(server.spec, video(0, 1))
    [reward] = rw.rewards.build({**server.spec, "api_key_env": "OPENAI_API_KEY"})
    rw.score(reward, video(0, 1))
    monkeypatch.setenv("REWARDWRAP_API_KEY", "other\r\n")
    rw.score(server.spec, video(0, 1))
    assert [r.key for r in server.requests] == [None, f"Bearer {KEY}", "Bearer other"]
    assert KEY not in f"{pickle.dumps(reward)}{reward.settings}{reward}"


@pytest.mark.parametrize("status", [200, 307, 401, 429])
def test_a_key_that_the_server_repeats_is_not_shown(server, monkeypatch, caplog, status):
    monkeypatch.setenv("REWARDWRAP_API_KEY", KEY)
    caplog.set_level("DEBUG")
    server.script = [(status, f"Wrong key {KEY}.")]
    with pytest.raises((ConnectionError, ValueError), match=r"Wrong key \[key\]") as caught:
        rw.score({**server.spec, "retries": 0}, video(0, 1))
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert len(server.requests) == 1


def test_a_misplaced_key_is_refused_and_not_shown(server, monkeypatch):
    monkeypatch.setenv("TWO_LINES", f"{KEY}\nmore")
    address = server.url.replace("//", f"//user:{KEY}@")
    for options in ({"api_key_env": KEY}, {"api_key_env": "TWO_LINES"}, {"url": address}):
        with pytest.raises(ValueError, match="key") as caught:
            rw.rewards.build({**server.spec, **options})
        assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "a"}, "one goal"),
        ({"question": None}, "one goal"),
        ({"question": " "}, "must be a sentence"),
        ({"prompt": "Done?"}, "must hold {}"),
        ({"model": None}, "name the server's model"),
        ({"processor": {}}, "does nothing with url"),
        ({"url": None, "extra_body": {}}, "needs url"),
    ],
)
def test_bad_arguments_are_refused_early(server, options, message):
    with pytest.raises(ValueError, match=message):
        rw.rewards.build({**server.spec, **options})


@pytest.mark.parametrize(("sentence", "goal"), [("Open it.", "text"), ("Is it open?", "question")])
def test_a_sentence_as_the_reward_is_told_which_call_to_use(sentence, goal):
    with pytest.raises(FileNotFoundError) as caught:
        rw.wrap(Counter(), reward=sentence)
    assert f"reward={{'type': 'vlm', '{goal}': '{sentence}'}}" in str(caught.value)


def test_a_missing_path_with_a_space_is_not_taken_for_a_sentence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("my demo.mp4", "./my demos"):
        with pytest.raises(FileNotFoundError) as caught:
            rw.wrap(Counter(), reward=path)
        assert "vlm" not in str(caught.value)


@pytest.mark.slow
@pytest.mark.skipif("VLM_TEST_URL" not in os.environ, reason="needs a server of SmolVLM-256M")
def test_a_real_server_answers_both_forms(root):
    demo = read_video(root / "benchmarks/teaching/demos/walker-stand/0.mp4", View((256, 256)))
    spec = {"type": "vlm", "url": os.environ["VLM_TEST_URL"], "model": "SmolVLM-256M-Instruct"}
    asked = {**spec, "question": "Is the robot standing upright?", "every": 2}
    fallen, upright = rw.score(asked, demo[[0, 10, -1]], per_step=True)
    [stated] = rw.score({**spec, "text": "stand up", "frames": 2, "every": 1}, demo[[10, -1]])
    assert fallen != upright and all(0.01 < score < 0.99 for score in (fallen, upright, stated))
