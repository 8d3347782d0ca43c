"""Measures how well a distilled reward teaches, and how much time it saves. Times are CPU times.

`python -m benchmarks.distill [PATTERN ...]` makes the runs that have no file in
`benchmarks/distill_results/`, and then prints the tables. A pattern is matched against file names.
"""

import contextlib
import fnmatch
import functools
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.stats import spearmanr

import rewardwrap as rw
from benchmarks.teaching import summary
from benchmarks.teaching.run import EPISODES, EVALUATION_SEED, Curve, result_path
from benchmarks.teaching.sac import SAC
from benchmarks.teaching.tasks import TASKS, Task
from rewardwrap.integrations.agents import learn, make_agent
from rewardwrap.integrations.rollouts import random_policy, record_episode, true_return

RESULTS = Path(__file__).parent / "distill_results"
LISTED = [task for task in TASKS if task.listed]
WALKER, CARTPOLE = (
    next(task for task in TASKS if task.env == env) for env in ("walker-stand", "cartpole-swingup")
)
SEEDS, TEST_INTERVAL = 3, 1000
OF_UNDISTILLED, RACE_SCORE, SENTENCE_SCORE = 0.95, 0.9, 0.75
SENTENCES = {
    WALKER: {"text": "a person standing straight", "encoder": "siglip", "distill": 0.02},
    CARTPOLE: {
        "text": "a vertical stick pointing at the sky",
        "baseline": "an empty night sky",
        "encoder": "xclip",
        "every": 1,
        "window": 8,
        "distill": 0.15,
    },
}


class Reached(Exception):
    """Ends a run whose policy has reached its target."""


class Tested(gym.Wrapper):
    """Calls `test(steps, info)` at intervals, and keeps the CPU time of training without it."""

    def __init__(self, env: gym.Env, started: float, test: Callable[[int, dict], None]) -> None:
        super().__init__(env)
        self._started, self._test, self._steps, self.seconds = started, test, 0, 0.0

    def step(self, action):
        step = self.env.step(action)
        self._steps += 1
        if self._steps % TEST_INTERVAL == 0:
            self.seconds += time.process_time() - self._started
            self._test(self._steps, step[4])
            self._started = time.process_time()
        return step


class Crowd(gym.Env):
    """Shows an agent the first of `envs` with its true reward, and runs its policy in the others.

    Attributes:
        seconds: The CPU time spent inside `envs`.
    """

    def __init__(self, envs: gym.vector.VectorEnv, agent: SAC | None = None) -> None:
        self.envs, self.agent, self.seconds = envs, agent, 0.0
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def reset(self, *, seed=None, options=None):
        self._states, _ = self.envs.reset(seed=seed)
        return self._states[0], {}

    def step(self, action):
        others = [self.agent.predict(state, False)[0] for state in self._states[1:]]
        started = time.process_time()
        self._states, _, *ends, self.info = self.envs.step(np.array([action, *others]))
        self.seconds += time.process_time() - started
        return self._states[0], self.info["env_reward"][0], *(end[0] for end in ends), {}


def scorer(task: Task) -> Callable[[float], float]:
    """Returns the function from a true return to the teaching benchmark's score."""
    low, high = summary.anchors(teaching_results(task, "true"))
    return lambda total: (total - low) / (high - low)


def teaching_results(task: Task, reward: str) -> list[dict]:
    return [json.loads(result_path(task, reward, seed).read_text()) for seed in range(task.seeds)]


def undistilled_score(task: Task) -> float:
    return scorer(task)(np.mean([run["return"] for run in teaching_results(task, "progress")]))


def train(task: Task, spec: dict, seed: int, target: float) -> dict:
    """Trains until the policy's score reaches `target`, or for twice the task's steps."""
    score, limit, tests, started = scorer(task), 2 * task.steps, [], time.process_time()

    def policy(observation):
        return agent.predict(observation, deterministic=True)[0][()]

    def test(steps: int, info: dict) -> None:
        glance = score(true_return(testing, policy, 1, EVALUATION_SEED - 1))
        print(f"{task.name}, seed {seed}: {steps} steps, {env.seconds:.0f} s, {glance:.2f}")
        if glance < target - 0.2 and steps < limit:  # One episode saves most of the full tests.
            return
        reached = score(true_return(testing, policy, EPISODES, EVALUATION_SEED))
        tests.append({"steps": steps, "score": reached, "seconds": env.seconds} | reports(info))
        if reached >= target:
            raise Reached

    with (
        Curve(task.make(reward=spec)) as curve,
        task.make() as testing,
        contextlib.suppress(Reached),
    ):
        env = Tested(curve, started, test)
        if task.algorithm == "SAC":
            agent = SAC(env, seed)
            agent.learn(limit)
        else:
            agent = make_agent(env, "ppo", task.steps, seed)
            learn(agent, limit, lambda *_: None)
    return {"tests": tests, "curve": curve.binned()}


def reports(info: dict) -> dict[str, float]:
    """Returns what a distilled term reports about itself."""
    named = ((key.rpartition("/")[2], value) for key, value in info.items() if key[0] != "_")
    return {name: float(np.mean(v)) for name, v in named if name in ("rendered", "agreement")}


def distilled_progress(task: Task, seed: int) -> dict:
    spec = {"type": "progress", "demo": task.demos, "distill": {"share": 0.1, "seed": seed}}
    return train(task, spec, seed, OF_UNDISTILLED * undistilled_score(task))


def exact_progress() -> dict:
    """Trains on the reward of release 0.1.0, which draws every step at the stock quality."""
    spec = {"type": "progress", "demo": WALKER.demos, "quality": "exact", "route": "pixels"}
    return train(WALKER, spec, 0, RACE_SCORE)


def sentence(task: Task) -> dict:
    """Trains on a sentence alone. Its scores are standardised on frames of random actions."""
    spec = {"type": "similarity", "quality": "fast", **SENTENCES[task]}
    with task.make(quality="fast") as env:
        video = record_episode(env, random_policy(env, 0), 0, limit=120).frames[::4]
    statistics = rw.fit_statistics(spec | {"distill": None}, [video])
    spec["standardise"] = {"mean": statistics.mean, "std": statistics.std}
    return train(task, spec, 0, SENTENCE_SCORE)


def encoder(steps: int = 12_000, tests: int = 4, fresh: int = 12) -> dict:
    """Distils DINOv2 on 8 walkers while an agent learns to stand from the true reward.

    At each of the `tests`, the frozen student and the fp32 teacher both score `fresh` steps in each
    of 8 new episodes. The time of those steps, with all 8 frames in one batch, is the baseline.
    """
    spec = {"type": "similarity", "image": WALKER.demos, "name": "student"}
    options = {"action_repeat": WALKER.repeat, "action_scale": True, "quality": "draft"}
    walkers = functools.partial(rw.make_vec, "rewardwrap/walker-stand-v0", 8, mode="sync")
    crowd = Crowd(walkers(reward=spec | {"distill": 0.02}, **options))
    both = [*rw.state.terms(crowd.envs), spec | {"name": "teacher", "precision": "fp32"}]
    testing, pairs, seconds = Crowd(walkers(reward=both, training=False, **options)), [], []

    def test(step: int, _: dict) -> None:
        if step % (steps // tests):
            return
        observation, _ = testing.reset(seed=EVALUATION_SEED + step)
        length, scored = 1000 // WALKER.repeat, []
        for now in range(length // fresh * fresh):
            is_scored, before = (now + 1) % (length // fresh) == 0, testing.seconds
            (rw.enable if is_scored or not now else rw.disable)(testing.envs, "teacher")
            observation = testing.step(testing.agent.predict(observation, False)[0])[0]
            if is_scored:
                scored.append([testing.info[f"reward/{name}"] for name in ("student", "teacher")])
                seconds.append((testing.seconds - before) / 8)
        rw.enable(testing.envs, "teacher")
        pairs.append(np.concatenate(scored, 1))
        print(f"{step} steps: rank correlation {spearmanr(*pairs[-1])[0]:.2f}")

    crowd.agent = testing.agent = SAC(Tested(crowd, 0, test), 0)
    crowd.agent.learn(steps)
    return reports(crowd.info) | {
        "steps": 8 * steps,
        "seconds a step": {"distilled": crowd.seconds / (8 * steps), "teacher": np.mean(seconds)},
        "rank correlations": [spearmanr(*each)[0] for each in pairs],
        "pooled rank correlation": spearmanr(*np.concatenate(pairs, 1))[0],
        "teacher's deviations": [each[1].std().item() for each in pairs],
    }


def name_of(task: Task, suffix: object) -> str:
    return f"{task.env}_{task.algorithm}_{suffix}"


def runs() -> Iterator[tuple[str, Callable[[], dict]]]:
    for seed in range(SEEDS):
        for task in LISTED:
            yield name_of(task, seed), functools.partial(distilled_progress, task, seed)
    yield name_of(WALKER, "exact"), exact_progress
    yield from ((name_of(t, "sentence"), functools.partial(sentence, t)) for t in SENTENCES)
    yield "encoder", encoder


def read(name: str) -> dict | None:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def report() -> Iterator[str]:
    yield "| Task | Undistilled steps | Steps | Score ratio | Most rendered |\n" + "|---" * 5 + "|"
    for task in LISTED:
        ends = [run["tests"][-1] for seed in range(SEEDS) if (run := read(name_of(task, seed)))]
        steps = ", ".join(f"{end['steps'] // 1000}k" for end in ends)
        ratios = ", ".join(f"{end['score'] / undistilled_score(task):.2f}" for end in ends)
        rendered = f"{max(end['rendered'] for end in ends):.1%}" if ends else ""
        yield f"| {task.name} | {task.steps // 1000}k | {steps} | {ratios} | {rendered} |"
    for name in (name_of(WALKER, suffix) for suffix in ("exact", *range(SEEDS))):
        if run := read(name):
            first = next((test for test in run["tests"] if test["score"] >= RACE_SCORE), None)
            yield f"{name}, first test at {RACE_SCORE}: {first}"
    for name in (name_of(task, "sentence") for task in SENTENCES):
        yield f"{name}: {(run := read(name)) and run['tests'][-1]}"
    yield f"encoder: {read('encoder')}"


if __name__ == "__main__":
    RESULTS.mkdir(exist_ok=True)
    for pattern in sys.argv[1:] or ["*"]:
        for name, run in runs():
            if fnmatch.fnmatch(name, pattern) and read(name) is None:
                (RESULTS / f"{name}.json").write_text(json.dumps(run()) + "\n")
    print(*report(), sep="\n")
