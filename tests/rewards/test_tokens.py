"""VIPER and Diffusion Reward against their dense form, and what is particular to each."""

import fakes
import numpy as np
import pytest
import torch
from fakes import episode, episodes_of
from hypothesis import given
from hypothesis import strategies as st
from scenes import EXPERTS, MODELS, STACK, TOKENIZER, March, marching, spec_for, wandering

import rewardwrap as rw
from benchmarks import dense, layouts
from rewardwrap.rewards.diffusion import visits
from rewardwrap.rewards.diffusion.noise import schedule
from rewardwrap.rewards.tokens import window_steps
from rewardwrap.rewards.tokens.tokenizer import PRESETS, Reconstruct
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import seeded

CPU = torch.device("cpu")
BOTH = {**STACK, "layers": 2, "context": 3, "skip": 2}
BOTH["tokenizer"] = {**TOKENIZER, "size": 8, "channels": [4, 8], "depth": 2, "patch": 1}
SIZES = {
    "viper": {**BOTH, "vectors": True, "positions": 80},
    "diffusion": {**BOTH, "levels": 20, "context_width": 6, "expansion": 2},
}
FRAMES = np.random.default_rng(0).integers(256, size=(10, 8, 8, 3), dtype=np.uint8)


@pytest.fixture
def theirs(tmp_path):
    """Makes a checkpoint in the authors' layout. Returns its weights and a spec for it."""

    def make(kind):
        weights = layouts.random_weights(kind, SIZES[kind])
        model = layouts.write(tmp_path / kind, kind, SIZES[kind], weights)
        return weights, {"type": kind, "model": model, "precision": "fp32", "standardise": False}

    return make


def test_windows_repeat_the_newest_frame_until_there_is_a_whole_one():
    assert window_steps(np.array([1, 3, 4, 5]), 3, 2).tolist() == [
        [1] * 3,
        [3] * 3,
        [0, 2, 4],
        [1, 3, 5],
    ]


def test_the_levels_that_a_chain_visits():
    assert [len(visits(100, skip)) for skip in (0, 4, 9, 19, 24, 49, 500)] == [
        100,
        21,
        11,
        6,
        5,
        3,
        2,
    ]
    assert [level for _, level in visits(100, 9)] == [*range(90, 0, -10), 9, 0]


def test_the_schedule_at_level_50():
    noise = schedule(100, 1024, CPU)
    assert noise.total[:, 50].tolist() == pytest.approx(
        [0.49494909, 9.765625e-10, 0.50504991], rel=1e-6, abs=0
    )
    assert noise.step[:, 50].tolist() == pytest.approx(
        [0.98000036, 3.8671e-11, 0.0199996], rel=1e-4, abs=0
    )
    with seeded(CPU, 0):
        noisy = noise.corrupt(torch.full((2, 5000), 7), torch.tensor([10, 90]))
    assert (noisy == 1024).float().mean(1).tolist() == pytest.approx([10 / 99, 90 / 99], abs=0.02)
    assert noisy.unique().tolist() == [7, 1024]


@given(st.integers(0, 99), st.integers(0, 1000), st.sampled_from([1, 10, 40]))
def test_the_closed_form_is_bayes_rule(level, seed, sharpness):
    random, noise = np.random.default_rng(seed), schedule(100, 6, CPU)
    logs = torch.tensor(sharpness * random.normal(size=(2, 9, 6))).log_softmax(2).clamp(min=-70)
    noisy, clean = (torch.tensor(random.integers(high, size=(2, 9))) for high in (7, 6))
    expected = dense.posterior(logs, noisy, level, 100)
    ours = noise.posterior(logs.exp().float(), noisy, torch.tensor([level]))
    assert ours.numpy() == pytest.approx(expected[..., :-1].numpy(), abs=1e-4)
    true = dense.posterior(dense.log_one_hot(clean, 6).double(), noisy, level, 100)
    gap = (true.exp() * (true - expected)).sum((1, 2))
    assert noise.divergence(clean, noisy, torch.tensor([level]), ours).tolist() == pytest.approx(
        gap.tolist(), abs=1e-3
    )


@pytest.mark.parametrize(("level", "scale"), [(2, 1), (2, 0.5), (0, 1)])
def test_one_uniform_draw_samples_as_gumbel_noise_would(level, scale):
    noise, count = schedule(100, 3, CPU), 2000
    clean, noisy = torch.tensor([0.1, 0.3, 0.6]).expand(1, count, 3), torch.full((1, count), 3)
    logs, draws = (
        noise.posterior(clean, noisy, torch.tensor([level])),
        torch.arange(count)[None] / count,
    )
    shares = (
        noise.sample(logs, noisy, torch.tensor([level]), scale, draws)[0].bincount(minlength=4)
        / count
    )
    expected = (dense.posterior(clean.log(), noisy, level, 100)[0, 0] / scale).softmax(0)
    assert shares.tolist() == pytest.approx(expected.tolist(), abs=1e-3)
    assert level or shares[3] == 0


def test_viper_equals_its_dense_form(theirs):
    weights, spec = theirs("viper")
    for score in ("likelihood", "joint", "entropy"):
        expected = dense.viper(weights, FRAMES, 2, score, context=3, skip=2)
        assert rw.score({**spec, "score": score}, FRAMES) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("skip_step", [0, 4])
def test_diffusion_equals_its_dense_form(theirs, skip_step):
    weights, spec = theirs("diffusion")
    for score in ("entropy", "likelihood"):
        expected = dense.diffusion(weights, FRAMES, 2, score, skip_step, dense.greedy, 3, 2)
        options = {"score": score, "skip_step": skip_step, "noise": False}
        assert rw.score(spec | options, FRAMES) == pytest.approx(expected, rel=1e-5)


def test_context_is_carried_from_call_to_call(theirs):
    _, spec = theirs("viper")
    for every in (1, 4):
        paid = episode(rw.wrap(March(13), reward={**spec, "every": every}))[1]
        steps = fakes.earned(paid)
        assert steps == pytest.approx(rw.score(spec, marching(13)), rel=1e-5)


def test_the_noise_follows_from_each_envs_own_seed():
    def single(seed, **options):
        return episode(rw.wrap(March(4), reward=spec_for("diffusion", **options)), seed)[0]

    envs = rw.make_vec(lambda: March(4), 2, reward=spec_for("diffusion"))
    for seed, [paid] in enumerate(episodes_of(envs, 4)):
        assert paid == pytest.approx(single(seed), abs=1e-5)
    assert single(0) != pytest.approx(single(1), abs=1e-2)
    assert single(0, every=4)[-1] == pytest.approx(sum(single(0)), abs=1e-5)
    greedy = single(0, noise=False, standardise=False)
    assert single(1, noise_scale=1e-6, standardise=False) == pytest.approx(greedy)


def test_more_samples_are_less_noisy():
    still = marching(0).repeat(101, 0)
    one, many = (
        rw.score(spec_for("diffusion", num_sample=n, standardise=False), still) for n in (1, 9)
    )
    assert many.std() < one.std() / 2 and many.mean() == pytest.approx(
        one.mean(), abs=one.std() / 2
    )


def test_the_authors_statistics(theirs, tmp_path):
    _, spec = theirs("diffusion")
    path = tmp_path / "entropy" / "metaworld.yaml"
    path.parent.mkdir()
    path.write_text("assembly-2:\n  9:\n  - -10.0\n  - 4.0\n")
    good = {**spec, "standardise": path, "task": "assembly-v2"}
    assert rw.score(good, FRAMES) == pytest.approx((rw.score(spec, FRAMES) + 10) / 4)
    for changes, message in [
        ({"task": "pick-place-v2"}, "Unknown task"),
        ({"skip_step": 0}, r"has skip_step \[9\]"),
        ({"score": "likelihood"}, "does not hold statistics"),
        ({"noise_scale": 1e-6}, "fitted with noise_scale=1.0"),
        ({"standardise": True, "task": None}, "hold none"),
        ({"type": "viper"}, "as the config of a viper model"),
    ]:
        with pytest.raises(ValueError, match=message):
            rw.rewards.build(good | changes)
    viper = {**theirs("viper")[1], "score": "entropy"}
    with pytest.raises(ValueError, match="the other method"):
        rw.rewards.build(good | viper | {"standardise": path})
    path.write_text("assembly-v2:\n- 1.0\n- 2.0\n")
    scaled = rw.score(good | viper | {"standardise": path}, FRAMES)
    assert scaled == pytest.approx((rw.score(viper, FRAMES) - 1) / 2)


def test_the_authors_files_are_read_strictly(theirs, tmp_path):
    weights, spec = theirs("diffusion")
    config = tmp_path / "diffusion/.hydra/config.yaml"
    moved = config.rename(tmp_path / "moved.yaml")
    with pytest.raises(FileNotFoundError, match="Name it with config="):
        rw.rewards.build(spec)
    config.write_text(moved.read_text().replace("GELU2", "GELU"))
    with pytest.raises(ValueError, match="block_activate"):
        rw.rewards.build(spec)
    del weights["ema"]["condition_emb.emb.weight"]
    for stored, message in [(weights, "condition_emb"), ({"model": weights["model"]}, "no 'ema'")]:
        torch.save(stored, spec["model"])
        with pytest.raises(ValueError, match=message):
            rw.score({**spec, "config": moved}, FRAMES)


def test_each_side_of_the_adversarial_game_gets_only_its_own_gradient(tmp_path):
    frames = Episodes([marching(3)], tmp_path)
    sizes = {"network": {**TOKENIZER, "size": 32}, "batch": 2, "adversarial_after": 0}

    def gradients(weight, blind=False):
        with seeded(CPU, 0) as random:
            task = Reconstruct(
                frames, PRESETS["published"].changed({**sizes, "adversarial": weight})
            )
            if blind:  # Then fooling it has no gradient, and only its own loss is left.
                calls = iter([0, 1, 1])
                task.critic.register_forward_hook(lambda _, __, output: output * next(calls))
            task.loss(np.array([0]), random).backward()
        return task.net.last_weight.grad, task.critic and task.critic[0].weight.grad

    plain, both, blind = gradients(0), gradients(0.1), gradients(0.1, blind=True)
    assert float((both[0] - plain[0]).norm() / plain[0].norm()) == pytest.approx(
        0.1 * 0.8, rel=0.01
    )
    torch.testing.assert_close(blind[0], plain[0])
    torch.testing.assert_close(blind[1], both[1])


@pytest.mark.parametrize("kind", ["viper", "diffusion"])
def test_a_fit_learns_the_order_of_the_frames(kind, tmp_path):
    settings = {"steps": 100, "batch": 8, "learning_rate": 1e-2, "precision": "fp32"}
    settings["network"] = {"layers": 1, "width": 32}
    model = rw.rewards.fit(kind, EXPERTS, tmp_path, tokenizer=MODELS["tokenizer"], **settings)
    spec = spec_for(kind, model, score="likelihood")
    expert, *others = (
        rw.score(spec, v)[2:].mean()
        for v in (marching(15, 9), marching(15)[::-1], wandering(15, 9))
    )
    assert expert > max(others) + 1


def test_in_bf16_the_choice_of_codes_and_the_logits_stay_in_fp32():
    network = rw.rewards.build(spec_for("viper", precision="bf16"))[0].network
    exact = (
        network.vqgan.quant_conv.weight,
        network.vqgan.vectors,
        network.transformer.head.weight,
    )
    assert {weight.dtype for weight in exact} == {torch.float32}
    assert network.transformer.blocks[0].attn.query.weight.dtype == torch.bfloat16
