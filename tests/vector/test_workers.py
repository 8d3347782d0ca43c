import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from fakes import Remote, Seen, Spy, counters, episodes_of, vec_episodes_of
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from stable_baselines3.common.vec_env import SubprocVecEnv

import rewardwrap as rw
from rewardwrap.integrations.sb3 import make_vec_env
from rewardwrap.rewards import PerFrame

SCRIPT = """
import time
import numpy as np
import rewardwrap as rw
from fakes import Counter

class Mine(Counter):
    pass

print("started", flush=True)
envs = rw.make_vec(Mine, 2, mode="async", lag=1, reward=rw.rewards.PerFrame(lambda f: [0] * len(f)))
envs.reset()
print(*(process.pid for process in envs.unwrapped.processes), flush=True)
while True:
    envs.step(np.zeros((2, 1)))
"""


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = set(multiprocessing.active_children()), set(threading.enumerate())
    yield
    assert set(multiprocessing.active_children()) <= before[0]
    assert set(threading.enumerate()) <= before[1]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_workers_send_small_frames_and_load_no_torch(mode):
    lock, calls = threading.Lock(), []  # A lock does not pickle, so the reward cannot be sent.

    def spy(frames):
        with lock:
            calls.append(frames.shape)
        return frames[:, 0, 0, 0]

    options = {"autoreset_mode": mode, "env_kwargs": {"length": 3, "side": 64}, "lag": 1}
    envs = rw.make_vec(Remote, 2, mode="async", reward=PerFrame(spy, 2, size=4), **options)
    assert [own[:2] for own in episodes_of(envs, 7)] == [[[0, 0, 6]] * 2] * 2
    assert not any("torch" in modules for modules in envs.unwrapped.call("modules"))
    processes = envs.unwrapped.processes
    envs.close()
    assert calls[:2] == [(2 * 2, 4, 4, 3), (2, 4, 4, 3)]
    assert [process.exitcode for process in processes] == [0, 0]


def test_workers_render_after_the_parent_has():
    id, options = "rewardwrap/cartpole-swingup-v0", {"pixels": 16, "quality": "draft"}
    with rw.make(id, **options) as env:
        expected = env.reset(seed=0)[0]
        envs = gym.make_vec(id, 1, mode="async", timeout=60, **options)
        np.testing.assert_array_equal(envs.reset(seed=0)[0][0], expected)
        envs.close()


@pytest.mark.filterwarnings("ignore")
def test_a_fork_of_a_process_that_has_rendered_raises_and_does_not_hang():
    def make():
        return rw.make("rewardwrap/cartpole-swingup-v0", pixels=16, quality="draft")

    with make() as env:
        env.reset()
    envs = AsyncVectorEnv([make], context="fork")
    envs.reset_async()
    with pytest.raises(RuntimeError, match="forked from one that had rendered"):
        envs.reset_wait(timeout=30)
    envs.close(terminate=True)


def test_a_worker_knows_an_id_that_only_the_parent_registered():
    gym.register("Local-v0", "fakes:Counter", max_episode_steps=2)
    envs = rw.make_vec("Local-v0", mode="async", reward=PerFrame(Spy()))
    assert episodes_of(envs, 5) == [[[1, 2]] * 2]
    envs.close()


@pytest.mark.parametrize("make", [rw.make_vec, make_vec_env])
def test_a_killed_worker_is_an_error_within_seconds(make):
    envs = make(Remote, 2, mode="async", env_kwargs={"length": 3}, reward=PerFrame(Spy(), 2))
    run = episodes_of if make is rw.make_vec else vec_episodes_of
    assert run(envs, 7) == [[[0, 3, 3]] * 2] * 2
    assert not any(getattr(envs.unwrapped, "reset_infos", ()))  # No frame is sent twice.
    os.kill(envs.unwrapped.processes[1].pid, signal.SIGKILL)
    start = time.monotonic()
    with pytest.raises(RuntimeError, match="env 1 has died, with exit code -9"):
        envs.step(np.zeros((2, 1)))
    envs.close()
    assert time.monotonic() - start < 5


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("action", "error", "message"),
    [(1, ZeroDivisionError, "from the env"), (2, TimeoutError, "env 1 did not answer in 2 s")],
)
def test_an_env_that_fails_or_is_stuck_raises_in_the_parent(action, error, message):
    envs = rw.make_vec(Remote, 2, mode="async", timeout=2, reward=PerFrame(Spy()))
    envs.reset()
    with pytest.raises(error, match=message):
        envs.step(np.array([[0], [action]]))
    envs.close()


@pytest.mark.parametrize("sb3", [False, True])
def test_workers_survive_an_error_in_a_rewards_set_up(sb3):
    class Probing(PerFrame):
        def setup(self, run):
            with pytest.raises(KeyError, match="absent"):
                run(lambda env: {}["absent"])
            self.answer = run(lambda env: 7)

    reward = Probing(lambda frames: frames[:, 0, 0, 0])
    envs = (make_vec_env if sb3 else rw.make_vec)(Remote, 2, mode="async", reward=reward)
    envs.reset()
    assert reward.answer == 7 and envs.step(np.zeros((2, 1)))[1].tolist() == [1, 1]
    envs.close()


def test_a_script_needs_no_main_guard_and_ctrl_c_leaves_no_worker(tmp_path, root):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env={**os.environ, "PYTHONPATH": str(root / "tests")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as script:
        assert script.stdout.readline() == "started\n"
        workers = [int(pid) for pid in script.stdout.readline().split()]
        os.killpg(script.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in script.communicate(timeout=30)[1]
    assert len(workers) == 2
    for pid in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("shared_memory", [True, False])
def test_existing_workers_are_rendered_from_the_parent(shared_memory):
    inner = AsyncVectorEnv(counters([2]), shared_memory, context="spawn")
    envs = rw.wrap(inner, reward=PerFrame(Spy(), 2))
    for _ in range(2):  # The second reset comes straight after an ending step.
        assert episodes_of(envs, 5)[0][0][-2:] == [0, 3]
    envs.close()


def test_an_existing_subproc_vec_env_needs_frames_in_its_observation():
    inner = SubprocVecEnv(counters([3], wrapper=Seen), "spawn")
    with pytest.raises(ValueError, match=r"last frame.*make_vec_env"):
        rw.wrap(inner, reward=PerFrame(Spy()))
    with pytest.raises(ValueError, match=r"frame_stack must.*make_vec_env"):
        rw.wrap(inner, frame_stack=2)
    venv = rw.wrap(inner, frames_from="image", reward=PerFrame(Spy()))
    assert vec_episodes_of(venv, 6) == [[[1, 2, 3]] * 2]
    venv.close()
