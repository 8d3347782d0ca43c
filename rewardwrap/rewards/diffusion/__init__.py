"""Diffusion Reward (arXiv 2312.14134): the conditional entropy under a model of expert videos."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import check_bool, check_choice, check_int, check_positive
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.transfer import upload
from rewardwrap.media.files import PathLike
from rewardwrap.networks.denoiser import Memory, VideoDiffusion
from rewardwrap.rewards.diffusion.noise import Noise, schedule
from rewardwrap.rewards.fitted import Runner
from rewardwrap.rewards.tokens import Predictive, PredictiveOptions, Scoring

SCORES = ("entropy", "likelihood")


def visits(levels: int, skip_step: int) -> list[tuple[int, int]]:
    """Returns, for each denoiser call, the noise level of its input and that of its posterior.

    As in the authors' code, a call that skips levels still uses the posterior of a single level.
    The authors' statistics depend on this.
    """
    told = [*range(levels - 1, 0, -skip_step - 1), 0]
    return [(level, level - skip_step if level > skip_step else level) for level in told]


@dataclass(frozen=True)
class Chain(Scoring):
    """Runs the reverse diffusion from fully masked tokens, and sums its variational bound."""

    skip_step: int = 9
    noise: bool = True
    noise_scale: float = 1.0
    num_sample: int = 1

    def __call__(self, network: Any, windows: Tensor, seeds: Tensor) -> Tensor:
        memory = network.remember(windows[:, : network.context].flatten(1))
        generators = [np.random.default_rng(seed) for seed in seeds.tolist()]
        runs = [
            self._run(network, memory, windows[:, -1], generators) for _ in range(self.num_sample)
        ]
        return torch.stack(runs).mean(0)

    def advance(
        self, noise: Noise, logs: Tensor, noisy: Tensor, level: Tensor, generators: list[Any]
    ) -> Tensor:
        """Samples the tokens of the next noise level."""
        draws = np.stack([each.random(noisy.shape[1], np.float32) for each in generators])
        scale = self.noise_scale * self.noise
        return noise.sample(logs, noisy, level, scale, upload(draws, logs.device))

    def _run(self, network: Any, memory: Memory, seen: Tensor, generators: list[Any]) -> Tensor:
        noise = schedule(network.levels, network.vqgan.codes, seen.device)

        def posterior(features: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
            return noise.posterior(network.guess(features).softmax(2), noisy, level)

        noisy, kept, gaps = torch.full_like(seen, noise.codes), [], []
        for told, level in seen.new_tensor(visits(network.levels, self.skip_step))[..., None]:
            features = network(noisy, memory, told)
            logs = posterior(features, noisy, level)
            if self.score == "likelihood":
                gaps.append(noise.divergence(seen, noisy, level, logs))
            else:  # The target is the final sample. Features take less memory than posteriors.
                kept.append((features, noisy, level))
            noisy = self.advance(noise, logs, noisy, level, generators)
        if self.score == "likelihood":
            return -torch.stack(gaps).mean(0)
        gaps = [noise.divergence(noisy, *state[1:], posterior(*state)) for state in kept]
        return -torch.stack(gaps).sum(0)


class Diffusion(Predictive):
    """Rewards the negative entropy of the next frame, as a diffusion model of tokens estimates it.

    Args:
        model: A folder from `rewardwrap fit diffusion`, or the authors' `best.pth`.
        score: "entropy", or the "likelihood" of the newest frame given the frames before it.
        skip_step: The noise levels that are skipped between two calls of the denoiser.
        noise: Whether the reverse diffusion samples its tokens, or takes the most likely ones.
            The samples depend only on the env's seed and the step.
        noise_scale: The sampling temperature.
        num_sample: The number of samples whose scores are averaged.
        precision: "bf16" is faster if the hardware supports it, but changes the scores slightly.
        device, batch_size: As for `Similarity`.
        **options: As for `Viper`.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> model = rw.rewards.fit("diffusion", demo, "runs/d", steps=2)  # A real fit omits steps.
        >>> env = rw.make("Pendulum-v1", reward=rw.rewards.Diffusion(model, every=50))
    """

    kind = "diffusion"

    def __init__(
        self,
        model: PathLike,
        *,
        score: str = "entropy",
        skip_step: int = 9,
        noise: bool = True,
        noise_scale: float = 1.0,
        num_sample: int = 1,
        device: str = "auto",
        precision: str = "fp32",
        batch_size: int = 16,
        **options: Unpack[PredictiveOptions],
    ) -> None:
        chain = Chain(
            check_choice("score", score, SCORES),
            check_int("skip_step", skip_step, minimum=0),
            check_bool("noise", noise),
            check_positive("noise_scale", noise_scale),
            check_int("num_sample", num_sample),
        )
        if not noise and (noise_scale, num_sample) != (1, 1):
            raise ValueError("noise_scale and num_sample do nothing with noise=False.")
        runner = Runner(Placement(device, precision), batch_size)
        super().__init__(VideoDiffusion, chain, runner, model=model, **options)
