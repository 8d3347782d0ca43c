"""The tokenizer, VIPER and Diffusion Reward against the numbers of the authors' own code."""

import numpy as np
import pytest
import torch
from golden import Golden

import rewardwrap as rw
from benchmarks import layouts
from benchmarks.speed.predictors import SIZES
from rewardwrap.networks.vqgan import PUBLISHED, VQGAN, Tokenizer, pixels_of
from rewardwrap.rewards.diffusion import Chain
from rewardwrap.rewards.diffusion.noise import schedule
from rewardwrap.rewards.tokens import authors, window_steps

EXACT = {"standardise": False, "precision": "fp32", "device": "cpu"}


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def expected(golden, name, first=0):
    entry = golden.facts["expected"][name]
    return pytest.approx(entry["values"][first:], abs=entry["atol"])


def test_the_tokenizer(tmp_path):
    golden = Golden("vqgan")
    weights, frames = golden.weights(), torch.tensor(golden.clip("video")[0])
    torch.save(weights, tmp_path / "vqgan.pt")
    stored, sizes = authors.tokenizer(tmp_path / "vqgan.pt")
    tokenizer = stored.into(lambda: Tokenizer(**sizes))
    latents = tokenizer.latents(pixels_of(frames))
    golden.check("latents", latents.movedim(-1, 1))
    tokens = tokenizer.nearest(latents)
    assert tokens.flatten(1).tolist() == golden.facts["expected"]["tokens"]
    whole = VQGAN(**PUBLISHED)
    whole.load_state_dict({k: v for k, v in weights.items() if "proj_out" not in k})
    golden.check("decoded", whole.decode(whole.vectors[tokens]))


def test_viper(tmp_path):
    golden = Golden("viper")
    path = layouts.write(tmp_path, "viper", SIZES["viper"], golden.weights())
    for score, name in {
        "joint": "joint_likelihood",
        "entropy": "entropy",
        "likelihood": "likelihood",
    }.items():
        reward = rw.rewards.Viper(path, score=score, **EXACT)
        assert rw.score(reward, golden.clip("video")[0]) == expected(golden, name, first=1)
    window = torch.tensor(golden.facts["expected"]["tokens"][3:]).reshape(1, -1)
    golden.check("last_window_log_probs", reward.network(window, 192))


@pytest.fixture(scope="module")
def diffusion(tmp_path_factory):
    """The file's own copy of the denoiser is zeroed, as only the moving average may be used."""
    golden, folder = Golden("vqdiffusion"), tmp_path_factory.mktemp("diffusion")
    weights = golden.weights()
    ema = {key: value for key, value in weights.items() if not key.startswith("content_codec.")}
    model = {key: value for key, value in weights.items() if key not in ema}
    model |= {f"transformer.{key}": torch.zeros(()).expand_as(value) for key, value in ema.items()}
    layouts.write(
        folder, "diffusion", SIZES["diffusion"], {"model": model, "ema": ema, "last_iter": 1}
    )
    return golden, folder, torch.tensor(golden.facts["expected"]["tokens"])


def test_the_denoiser_and_its_posterior(diffusion):
    golden, folder, tokens = diffusion
    network = rw.rewards.Diffusion(folder, **EXACT).network
    memory, masked = network.remember(tokens[:2].reshape(1, -1)), torch.full((1, 64), 1024)
    partly = torch.where(torch.arange(64) % 3 == 0, tokens[2], masked)
    for level, noisy in {99: masked, 39: partly}.items():
        logs = network.guess(network(noisy, memory, torch.tensor([level]))).log_softmax(2)
        golden.check(f"log_probs_t{level}", logs)
    noise = schedule(100, 1024, logs.device)
    golden.check("log_posterior_u30", noise.posterior(logs.exp(), partly, torch.tensor([30])))


@pytest.mark.parametrize("score", ["entropy", "likelihood"])
def test_diffusion_without_noise(diffusion, score):
    golden, folder, _ = diffusion
    reward = rw.rewards.Diffusion(folder / "checkpoint/best.pth", score=score, noise=False, **EXACT)
    assert rw.score(reward, golden.clip("video")[0]) == expected(golden, score, first=1)


@pytest.mark.parametrize("score", ["entropy", "likelihood"])
def test_diffusion_along_a_sampled_chain(diffusion, score):
    golden, folder, tokens = diffusion
    chain, calls = golden.facts["inputs"]["chain"], iter(range(11))

    class Replay(Chain):
        def advance(self, noise, logs, noisy, level, generators):
            if (call := next(calls)) == 10:
                return torch.tensor(chain["final"])
            after = noisy.clone()
            for row, changes in zip(after, chain["changes"], strict=True):
                row[changes[call][::2]] = row.new_tensor(changes[call][1::2])
            return after

    network, replay = rw.rewards.Diffusion(folder, **EXACT).network, Replay(score)
    windows = tokens[window_steps(np.arange(4), replay.frames(network), 1)]
    values = replay(network, windows, torch.zeros((4, 2), dtype=int))
    assert values.tolist() == expected(golden, f"{score}_given_chain")
