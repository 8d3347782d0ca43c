"""What `"distill"` costs in learning, and saves in time. Times are CPU times.

`python -m benchmarks.distill teach TASK ALGORITHM SEED...` trains on distilled `progress`.
`python -m benchmarks.distill encoder` distils DINOv2 on 8 walkers.
With no arguments, it prints the table of the results so far.
"""

import contextlib
import json
import sys
import time
from collections.abc import Callable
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
from rewardwrap.integrations.rollouts import true_return

RESULTS, TARGET = Path(__file__).parent / "distill_results", 0.95


class Reached(Exception):
    """Ends a run."""


class Checkpoints(gym.Wrapper):
    """Calls `check(step, info)` every `interval` steps."""

    def __init__(self, env: gym.Env, interval: int, check: Callable[[int, dict], None]) -> None:
        super().__init__(env)
        self._interval, self._check, self._steps = interval, check, 0

    def step(self, action):
        step = self.env.step(action)
        self._steps += 1
        if self._steps % self._interval == 0:
            self._check(self._steps, step[4])
        return step


class Crowd(gym.Env):
    """Shows an agent the first of `envs`, acts for it in the others, and times their steps."""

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
        self._states, *rest, self.info = self.envs.step(np.array([action, *others]))
        self.seconds += time.process_time() - started
        return self._states[0], *(column[0] for column in rest), {}


def scores(task: Task) -> tuple[Callable[[float], float], float]:
    """What turns a return into a score, and undistilled `progress`'s mean score."""

    def results(reward: str) -> list[dict]:
        return [json.loads(result_path(task, reward, s).read_text()) for s in range(task.seeds)]

    low, high = summary.anchors(results("true"))
    plain = np.mean([result["return"] for result in results("progress")])
    return lambda total: (total - low) / (high - low), (plain - low) / (high - low)


def teach(task: Task, seed: int) -> None:
    """Tests the policy after the task's steps. If it misses the target, it trains as long again."""
    (score, plain), tests, started = scores(task), [], time.process_time()

    def check(steps: int, info: dict) -> None:
        with task.make() as testing:
            total = true_return(testing, policy, EPISODES, EVALUATION_SEED)
        test = {"steps": steps, "return": total, "ratio": score(total) / plain}
        test |= {key: info[f"reward/progress/{key}"] for key in ("rendered", "agreement")}
        tests.append(test | {"seconds": time.process_time() - started})
        print(task.name, seed, tests[-1], flush=True)
        if test["ratio"] >= TARGET:
            raise Reached

    def policy(observation):
        return agent.predict(observation, deterministic=True)[0][()]

    spec = {"type": "progress", "demo": task.demos, "distill": {"share": 0.1, "seed": seed}}
    with Curve(task.make(reward=spec, quality="draft")) as curve, contextlib.suppress(Reached):
        env = Checkpoints(curve, task.steps, check)
        if task.algorithm == "SAC":
            agent = SAC(env, seed)
            agent.learn(2 * task.steps)
        else:
            agent = make_agent(env, "ppo", task.steps, seed)
            learn(agent, 2 * task.steps, lambda *_: None)
    result = {"task": task.name, "seed": seed, "tests": tests, "curve": curve.binned()}
    write(f"{task.env}_{task.algorithm}_{seed}", result)


def encoder(steps: int = 16_000, fresh: int = 25) -> None:
    """Distils 2% of a learning agent's steps, and then tests on new episodes of that agent.

    The agent learns from the student in one walker, and 7 more follow its policy. Only the time
    inside the vector env counts. The baseline scores every step of all 8 in one fp32 batch.
    """
    task = next(task for task in TASKS if task.env == "walker-stand")
    spec = {"type": "similarity", "image": task.demos, "precision": "fp32", "name": "goal"}
    options = {"action_repeat": task.repeat, "action_scale": True, "quality": "draft"}

    def walkers(reward: object) -> gym.vector.VectorEnv:
        return rw.make_vec("rewardwrap/walker-stand-v0", 8, mode="sync", reward=reward, **options)

    crowd = Crowd(walkers({**spec, "distill": 0.02}))
    crowd.agent = SAC(crowd, 0)
    crowd.agent.learn(steps // 8)
    result = {"steps": steps, "distilled": crowd.seconds / steps}
    result |= {key: crowd.info[f"reward/goal/{key}"][0] for key in ("rendered", "agreement")}
    rw.freeze(crowd.envs)
    (student,), pairs, seconds = rw.state.terms(crowd.envs), [], 0.0
    testing = Crowd(walkers([student, {**spec, "name": "teacher"}]), crowd.agent)
    observation, _ = testing.reset(seed=EVALUATION_SEED)
    for step in range(1000 // task.repeat):  # The teacher scores steps spread over one episode.
        is_scored, before = step % (1000 // task.repeat // fresh) == 5, testing.seconds
        (rw.enable if is_scored or not step else rw.disable)(testing.envs, "teacher")
        observation = testing.step(crowd.agent.predict(observation, False)[0])[0]
        if is_scored:
            pairs.append([testing.info[f"reward/{name}"] for name in ("goal", "teacher")])
            seconds += testing.seconds - before
    result["every step"] = seconds / (8 * len(pairs))
    result["speed-up"] = result["every step"] / result["distilled"]
    result["rank correlation"] = spearmanr(*np.concatenate(pairs, 1))[0]
    print(result)
    write("encoder", result)


def write(name: str, result: dict) -> None:
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(result) + "\n")


def table() -> str:
    rows = [["Task", "Steps", "Seeds", "Score ratio", "After twice the steps", "Rendered"]]
    rows.append(["---"] * len(rows[0]))
    for task in TASKS:
        paths = sorted(RESULTS.glob(f"{task.env}_{task.algorithm}_*.json"))
        if runs := [json.loads(path.read_text()) for path in paths]:
            tests = [run["tests"] for run in runs]
            cells = (
                [str(run["seed"]) for run in runs],
                [f"{own[0]['ratio']:.2f}" for own in tests],
                [f"{own[1]['ratio']:.2f}" if own[1:] else "-" for own in tests],
                [f"{max(own[-1]['rendered'] for own in tests):.1%}"],
            )
            rows.append([task.name, f"{task.steps:,}", *map(", ".join, cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["teach", env, algorithm, *seeds]:
            (chosen,) = (task for task in TASKS if (task.env, task.algorithm) == (env, algorithm))
            for each in seeds:
                teach(chosen, int(each))
        case ["encoder"]:
            encoder()
        case _:
            print(table())
