"""`python -m benchmarks.maze`: what action priors do for exploration, in a point maze.

The priors are fitted on scripted reaching in an empty room, with no rewards and no walls. All
budgets are in simulator steps.
"""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import rewardwrap as rw
from benchmarks.teaching.sac import SAC
from rewardwrap.integrations.rollouts import random_policy, true_return

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "maze.png"
SIDE, SPEED, LENGTH, RADIUS = 27, 0.25, 500, 1.2
START, GOAL = (2.5, 2.5), (17.5, 26.5)
WALLS = np.ones((SIDE + 2, SIDE + 2), bool)
WALLS[1:-1, 1:-1] = False
WALLS[9, :19] = WALLS[19, 10:] = WALLS[9:15, 9] = True  # Indexed by x, then y.
EXPLORING_STEPS, EXPLORING_SEEDS, LEARNING_STEPS, LEARNING_SEEDS = 5000, 10, 60_000, (1, 2, 3)
LEARNERS = ("none", "repeat 8", "flow", "flow, chunks of 8")


class Maze(gym.Env):
    """A point that moves at the velocity it is given. Each step at the goal pays 1."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self) -> None:
        self.paths: list[list[np.ndarray]] = []
        self.actions: list[np.ndarray] = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.paths.append([START + self.np_random.uniform(-0.5, 0.5, 2)])
        return self._observation(), {}

    def step(self, action):
        self.actions.append(np.clip(action, -1, 1))
        position = self.paths[-1][-1]
        for move in SPEED * np.diag(self.actions[-1]):  # It slides along walls.
            if not WALLS[tuple((position + move).astype(int))]:
                position = position + move
        self.paths[-1].append(position)
        arrived = bool(np.linalg.norm(position - GOAL) < RADIUS)
        return self._observation(), float(arrived), False, len(self.paths[-1]) > LENGTH, {}

    def _observation(self) -> np.ndarray:
        return np.float32(2 * self.paths[-1][-1] / len(WALLS) - 1)


def reaching(random: np.random.Generator) -> dict[str, np.ndarray]:
    """One episode of heading for random points, each for at most 60 steps."""
    position, actions = random.uniform(0, SIDE, 2), []
    while len(actions) < LENGTH:
        target = random.uniform(0, SIDE, 2)
        for _ in range(60):
            distance = np.linalg.norm(target - position)
            if distance < 0.5:
                break
            action = (target - position) / distance + random.normal(0, 0.05, 2)
            actions.append(action.clip(-1, 1))
            position = position + SPEED * actions[-1]
    return {"actions": np.array(actions[:LENGTH])}


def methods(folder: Path) -> dict[str, dict]:
    """The options of `rw.wrap` for each. The priors have the default settings but for these."""
    random = np.random.default_rng(0)
    data = [reaching(random) for _ in range(200)]
    for name, settings in {"last": {}, "chunks": {"chunk": 8}}.items():
        rw.priors.fit(data, folder / name, **settings)
    flow = {"type": "flow", "model": folder / "last", "observe": True}
    return {
        "none": {},
        "repeat 8": {"action_repeat": 8},
        "ez-greedy": {"action_prior": "ez_greedy"},
        "flow": {"action_prior": flow},
        "flow, margin 0.05": {"action_prior": {**flow, "margin": 0.05}},
        "flow, chunks of 8": {"action_prior": {**flow, "model": folder / "chunks"}},
    }


def explore(options: dict, seed: int) -> Maze:
    env = rw.wrap(maze := Maze(), **options)
    act, over = random_policy(env, seed), False
    env.reset(seed=seed)
    while len(maze.actions) < EXPLORING_STEPS:
        if over:
            env.reset()
        over = any(env.step(act(None))[2:4])
    return maze


def measures(maze: Maze) -> list[float]:
    """Cells visited, squared radius of gyration, and the actions' lag-1 autocorrelation."""
    cells = np.unique(np.concatenate(maze.paths).astype(int), axis=0)
    gyration = np.mean([np.var(path, axis=0).sum() for path in maze.paths])
    actions = np.array(maze.actions)
    return [len(cells), gyration, np.corrcoef(actions[:-1].ravel(), actions[1:].ravel())[0, 1]]


def success(options: dict, seed: int) -> float:
    """The share of 20 episodes in which SAC's final, deterministic policy reaches the goal."""
    env = rw.wrap(Maze(), **options)
    env.reset(seed=seed)
    stride = env.step(env.action_space.sample())[4].get("sim_steps", 1)
    agent = SAC(env, seed)
    agent.learn(LEARNING_STEPS // stride)
    testing = rw.wrap(Maze(), **options, training=False)
    returns = [
        true_return(testing, lambda seen: agent.predict(seen, True)[0], 1, 10**6 + episode)
        for episode in range(20)
    ]
    return float(np.mean(np.array(returns) > 0))


def plot(mazes: dict[str, Maze]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((1.6 * len(mazes), 2.1), layout="constrained")
    for axes, (name, maze) in zip(figure.subplots(1, len(mazes)), mazes.items(), strict=True):
        axes.imshow(WALLS.T, "Greys", origin="lower", extent=(0, len(WALLS), 0, len(WALLS)))
        for path in maze.paths:
            axes.plot(*np.transpose(path), color="tab:blue", linewidth=0.5)
        axes.plot(*START, "o", *GOAL, "*", color="tab:red")
        axes.set_title(f"{name}\n{measures(maze)[0]} cells", fontsize=10)
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compared, shown = methods(Path(scratch)), {}
        print("| Method | Cells | Squared radius of gyration | Autocorrelation | SAC's success |")
        print("|---|---|---|---|---|")
        for name, options in compared.items():
            mazes = [explore(options, seed) for seed in range(EXPLORING_SEEDS)]
            shown[name] = mazes[0]
            cells, gyration, correlation = np.mean([measures(maze) for maze in mazes], axis=0)
            seeds = LEARNING_SEEDS if name in LEARNERS else ()
            solved = ", ".join(f"{success(options, seed):.0%}" for seed in seeds)
            row = f"| {name} | {cells:.0f} | {gyration:.1f} | {correlation:.2f} | {solved} |"
            print(row, flush=True)
    plot(shown)
