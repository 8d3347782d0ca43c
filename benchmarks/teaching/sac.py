"""Soft actor-critic (arXiv 1812.05905) in NumPy, for flat observations and actions in [-1, 1].

It is the algorithm that Stable-Baselines3 runs. At these small sizes an update written out in
NumPy is several times faster, which is what makes a benchmark of many runs affordable on a CPU.
"""

import itertools

import gymnasium as gym
import numpy as np

HIDDEN, BATCH, RATE, WARM_UP = 128, 128, 1e-3, 500


class Adam:
    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.count = weights, 0
        self.mean, self.square = np.zeros_like(weights), np.zeros_like(weights)

    def step(self, gradient: np.ndarray) -> None:
        self.count += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        if self.count % 100 == 0:  # A dead unit's averages would decay into slow denormals.
            self.mean[np.abs(self.mean) < 1e-20] = 0
            np.maximum(self.square, 1e-30, out=self.square)
        deviation = np.sqrt(self.square / (1 - 0.999**self.count)) + 1e-8
        self.weights -= RATE / (1 - 0.9**self.count) * self.mean / deviation


class Networks:
    """`count` ReLU networks with two hidden layers, side by side in one vector of weights."""

    def __init__(self, count: int, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        sizes = list(itertools.pairwise([inputs, HIDDEN, HIDDEN, outputs]))
        parts = [rng.uniform(-1, 1, (count, n + 1, m)) / np.sqrt(n) for n, m in sizes]
        self.weights = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        self.gradient = np.zeros_like(self.weights)
        ends = np.cumsum([part.size for part in parts])[:-1]
        # Each layer is a view (count, inputs + 1, outputs), whose last row is the bias.
        self._layers, self._gradients = (
            [view.reshape(part.shape) for view, part in zip(np.split(v, ends), parts, strict=True)]
            for v in (self.weights, self.gradient)
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(batch, inputs) to (count, batch, outputs)."""
        self._inputs = []
        for depth, layer in enumerate(self._layers):
            self._inputs.append(np.maximum(x, 0, out=x) if depth else x)
            x = x @ layer[:, :-1]
            x += layer[:, -1:]
        return x

    def backward(self, error: np.ndarray, to_input: bool = False) -> np.ndarray:
        """The latest call's gradient with respect to the weights, or else to its input."""
        for depth in (2, 1, 0):
            if not to_input:
                self._gradients[depth][:, :-1] = self._inputs[depth].mT @ error
                self._gradients[depth][:, -1] = np.ones(error.shape[1], np.float32) @ error
            if depth or to_input:
                weights = self._layers[depth][:, :-1].mT
                error = error * weights if error.shape[-1] == 1 else error @ weights
            if depth:
                error *= self._inputs[depth] > 0
        return error.sum(0) if to_input else self.gradient


class SAC:
    """`gamma`, `tau` and `n_steps` mean what they do in SB3.

    Args:
        alpha: The first temperature.
        entropy: The target, for each dimension of the action.
    """

    def __init__(
        self,
        env: gym.Env,
        seed: int,
        gamma: float = 0.98,
        tau: float = 0.005,
        n_steps: int = 1,
        alpha: float = 1.0,
        entropy: float = -1.0,
    ) -> None:
        self.gamma, self.tau, self.n_steps, self.entropy = gamma, tau, n_steps, entropy
        self.env, self.seed, self.rng = env, seed, np.random.default_rng(seed)
        (self.width,), (self.actions,) = env.observation_space.shape, env.action_space.shape
        self.actor = Networks(1, self.width, 2 * self.actions, self.rng)
        self.critics, self.targets = (
            Networks(2, self.width + self.actions, 1, self.rng) for _ in range(2)
        )
        self.targets.weights[:] = self.critics.weights
        self.log_alpha = np.log([alpha], dtype=np.float32)
        self.adams = [Adam(w) for w in (self.critics.weights, self.actor.weights, self.log_alpha)]

    def predict(self, observation: np.ndarray, deterministic: bool) -> tuple[np.ndarray, None]:
        batch = observation[None].astype(np.float32)
        if deterministic:
            return np.tanh(self.actor(batch)[0, 0, : self.actions]), None
        return self._sample(batch)[0][0], None

    def learn(self, steps: int) -> None:
        replay = np.zeros((steps, 2 * self.width + self.actions + 2), np.float32)
        ended = np.zeros(steps, bool)
        observation, _ = self.env.reset(seed=self.seed)
        paid = 0
        for step in range(steps):
            if step < WARM_UP:
                action = self.rng.uniform(-1, 1, self.actions).astype(np.float32)
            else:
                action, _ = self.predict(observation, deterministic=False)
            following, reward, terminated, truncated, info = self.env.step(action)
            replay[step] = np.concatenate([observation, action, following, [0, not terminated]])
            ended[step] = terminated or truncated
            credit = np.asarray(info.get("step_rewards", [reward]))[-1 - step :]
            replay[step + 1 - len(credit) : step + 1, -2] += credit  # Late rewards go back.
            # A step is sampled once it has been paid, or is too old to be paid any more.
            paid = step + 1 if credit.any() else max(paid, step + 2 - len(credit))
            observation = self.env.reset()[0] if ended[step] else following
            if step >= WARM_UP and paid:
                self._update(*self._batch(replay[:paid], ended))

    def _batch(self, replay: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, ...]:
        """Observations with actions, what followed `n_steps` later, the return and the discount."""
        first = last = self.rng.integers(len(replay), size=BATCH)
        reward, discount = replay[first, -2], np.full(BATCH, self.gamma, np.float32)
        for _ in range(self.n_steps - 1):
            goes_on = ~ended[last] & (last + 1 < len(replay))
            last = last + goes_on
            reward += goes_on * discount * replay[last, -2]
            discount[goes_on] *= self.gamma
        cut = self.width + self.actions
        discount *= replay[last, -1]
        return replay[first, :cut], replay[last, cut:-2], reward[:, None], discount[:, None]

    def _sample(self, observations: np.ndarray) -> tuple[np.ndarray, ...]:
        """Actions, their log-probabilities, the noise that was added, and where it is unclipped."""
        mean, raw = np.split(self.actor(observations)[0], 2, axis=1)
        log_std = raw.clip(-20, 2)
        unit = self.rng.standard_normal(mean.shape, np.float32)
        noise = unit * np.exp(log_std)
        action = np.tanh(mean + noise)
        log_p = -(unit**2) / 2 - log_std - 0.9189385 - np.log(1 - action**2 + 1e-6)
        return action, log_p.sum(1, keepdims=True), noise, raw == log_std

    def _update(self, *batch: np.ndarray) -> None:
        taken, following, reward, discount = batch
        alpha = np.exp(self.log_alpha)

        action, log_p, *_ = self._sample(following)
        value = self.targets(np.hstack([following, action])).min(0) - alpha * log_p
        target = reward + discount * value
        self.adams[0].step(self.critics.backward((self.critics(taken) - target) / BATCH))

        observations = taken[:, : self.width]
        action, log_p, noise, unclipped = self._sample(observations)
        q = self.critics(np.hstack([observations, action]))
        lower = np.stack([q[0] <= q[1], q[0] > q[1]]).astype(np.float32)
        slope = self.critics.backward(lower, to_input=True)[:, self.width :]
        squash = 1 - action**2
        by_mean = (2 * alpha * action / (squash + 1e-6) - slope) * squash
        by_log_std = (by_mean * noise - alpha) * unclipped
        self.adams[1].step(self.actor.backward(np.hstack([by_mean, by_log_std])[None] / BATCH))

        self.adams[2].step(-self.entropy * self.actions - log_p.mean(0))
        self.targets.weights += self.tau * (self.critics.weights - self.targets.weights)
