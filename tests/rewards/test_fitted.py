"""What holds for every reward with a fitted model: its fit, its folder and how it is paid."""

import contextlib
import json
import lzma
import pickle
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from fakes import episode, episodes_of, vec_episodes_of
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scenes import (
    EXPERTS,
    FIXTURES,
    MODELS,
    TINY,
    March,
    marching,
    settings_for,
    spec_for,
    square,
    wandering,
)
from stable_baselines3.common.vec_env import DummyVecEnv

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.rewards import fitted
from rewardwrap.training import loop
from rewardwrap.training.models import describe_model, read_weights

KINDS = ["viper", "diffusion", "contrastive", "genrl"]
CAUSAL = {
    "viper": spec_for("viper"),
    "entropy": spec_for("viper", score="entropy"),
    "diffusion": spec_for("diffusion", score="likelihood", noise=False, standardise=False),
    "contrastive": spec_for("contrastive", score="distance"),
    "genrl": spec_for("genrl"),
    "novelty": {"type": "novelty", "update_every": 0, "weight": 0.01},
}


def weights(folder):
    return read_weights(describe_model(folder, *MODELS)[0])


@pytest.mark.parametrize("name", [*CAUSAL, "late"])
def test_every_entry_point_agrees_with_offline_scoring(name):
    late = spec_for("genrl", align="sequence", horizon=4)
    reward = rw.rewards.build(late if name == "late" else {**CAUSAL[name], "every": 2})
    offline = {n: rw.score(reward, marching(n)) for n in (3, 9)}
    assert offline[9].any()
    expected = {n: pytest.approx(values, abs=1e-5) for n, values in offline.items()}
    env = rw.wrap(March([9, 3]), reward=reward)
    assert [episode(env)[0] for _ in range(2)] == [expected[9], expected[3]]
    makers = [lambda: March([9, 3]), lambda: March([3, 9])]
    runs = [
        episodes_of(rw.wrap(SyncVectorEnv(makers, autoreset_mode=m), reward=reward), 13)
        for m in AutoresetMode
    ]
    for paid in (*runs, vec_episodes_of(rw.wrap(DummyVecEnv(makers), reward=reward), 13)):
        assert paid == [[expected[9], expected[3]], [expected[3], expected[9]]]


@pytest.mark.parametrize("name", CAUSAL)
def test_a_step_is_scored_on_its_own_frame_and_never_on_a_later_one(name):
    reward = rw.rewards.build(CAUSAL[name])
    whole = rw.score(reward, marching(12))
    assert episode(rw.wrap(March(12), reward=reward))[0] == pytest.approx(whole, abs=1e-5)
    changed = rw.score(reward, square([*range(7), 5, 2, 2, 2, 2, 2]))
    assert changed[:6] == pytest.approx(whole[:6], abs=1e-5)
    assert abs(changed[6] - whole[6]) > 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_each_frame_is_encoded_once_and_all_envs_in_one_call(kind):
    envs = rw.make_vec(lambda: March(4), 3, reward=spec_for(kind, every=2))
    episodes_of(envs, 4)  # This also embeds the demos and the prompt.
    parts = {"contrastive": "colour", "genrl": "autoencoder"}
    network, sizes = rw.terms(envs)[0].network, []
    part = getattr(network, parts.get(kind, "vqgan"))
    with part.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0]))):
        episodes_of(envs, 4)
    assert sizes == [3 * 3, 3 * 2]


@pytest.mark.parametrize("kind", KINDS)
def test_weights_load_on_first_use_and_leave_the_random_stream_alone(kind, tmp_path):
    model = shutil.copytree(MODELS[kind], tmp_path / "model")
    before = torch.get_rng_state()
    reward = pickle.loads(pickle.dumps(rw.rewards.build(spec_for(kind, model))[0]))
    assert np.array_equal(rw.score(reward, marching(2)), rw.score(spec_for(kind), marching(2)))
    assert reward.network is rw.rewards.build(spec_for(kind, model))[0].network
    assert torch.equal(before, torch.get_rng_state())
    unused = rw.rewards.build(spec_for(kind, model, precision="bf16"))
    (model / "model.safetensors").touch()
    with pytest.raises(ValueError, match="has changed since"):
        rw.score(unused, marching(2))
    assert rw.rewards.build(spec_for(kind, model))[0].network is not reward.network


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_that_is_stopped_twice_ends_on_the_same_weights(kind, tmp_path, monkeypatch):
    settings = settings_for(kind, steps=2, precision="bf16")
    rw.rewards.fit(kind, EXPERTS, tmp_path / "whole", **settings)
    assert np.isfinite(
        rw.score(spec_for(kind, tmp_path / "whole", precision="bf16"), marching(3))
    ).all()
    saves, snapshot = [], loop.snapshot

    def save_and_stop(path, *rest):
        snapshot(path, *rest)
        saves.append(path.stem)
        if len(saves) in (1, 3):
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "snapshot", save_and_stop)
    while not (tmp_path / "stopped" / "model.safetensors").exists():
        with contextlib.suppress(KeyboardInterrupt):
            rw.rewards.fit(kind, EXPERTS, tmp_path / "stopped", **settings)
    assert len(saves) == 2 * len(set(saves))  # No step was made twice.
    torch.testing.assert_close(
        weights(tmp_path / "stopped"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


@pytest.mark.slow
def test_the_command_goes_on_after_it_is_killed(tmp_path):
    np.save(tmp_path / "video.npy", marching(40))
    arguments = ["fit", "tokenizer", str(tmp_path / "video.npy"), "--steps", "400"]
    arguments += ["--options", json.dumps(TINY["tokenizer"]), "--out"]
    command = [sys.executable, "-m", "rewardwrap", *arguments, tmp_path / "killed"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "killed/unfinished-fit/tokenizer.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    for name in ("killed", "whole"):
        main([*arguments, str(tmp_path / name)])
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"))


@pytest.mark.parametrize("score", ["likelihood", "joint", "entropy"])
def test_the_stored_statistics_standardise_the_expert_videos(score):
    values = [rw.score(spec_for("viper", score=score), video) for video in EXPERTS]
    assert (np.mean(values), np.std(values)) == pytest.approx((0, 1), abs=1e-4)


@pytest.mark.parametrize("kind", ["contrastive", "genrl"])
def test_the_other_rewards_are_standardised_on_request(kind):
    stored = describe_model(MODELS[kind], kind)[1]["statistics"][0]
    raw, scaled = (rw.score(spec_for(kind, standardise=on), marching(3)) for on in (False, True))
    assert scaled == pytest.approx((raw - stored["mean"]) / stored["std"])


def test_statistics_for_other_settings_must_be_fitted(tmp_path):
    spec = spec_for("diffusion", skip_step=19)
    with pytest.raises(ValueError, match=r"no statistics for .*'skip_step': 19"):
        rw.rewards.build(spec)
    rw.fit_statistics({**spec, "standardise": False}, EXPERTS[0], tmp_path / "own.json")
    assert rw.score(
        {**spec, "standardise": tmp_path / "own.json"}, EXPERTS[0]
    ).std() == pytest.approx(1)
    assert fitted.summary([3.0, 3.0], {}) == []


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("vipre", {}, "Did you mean 'viper'"),
        ("viper", {"stpes": 1}, "Did you mean 'steps'"),
        ("viper", {"preset": "large"}, "Unknown preset"),
        ("viper", {"network": {"width": 9}}, "multiple of heads"),
        ("viper", {"network": {"skip": 8}}, "Video 0 has 16 frames, but this fit needs 17"),
        ("diffusion", {"tokenizer": MODELS["genrl"]}, "is a 'genrl' model"),
        ("tokenizer", {"network": {"size": 30}}, "multiple of 8"),
        ("contrastive", {}, "also needs negatives"),
        ("contrastive", {"negatives": marching(3)}, "needs 8 or more"),
        ("genrl", {"encoder": "xclp"}, "Did you mean 'xclip'"),
    ],
)
def test_a_bad_fit_is_refused_before_it_trains(kind, changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        rw.rewards.fit(kind, EXPERTS, tmp_path, **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (spec_for("viper", MODELS["diffusion"]), "is a 'diffusion' model, but this needs 'viper'"),
        (spec_for("viper", size=64), "16 pixels a side"),
        (spec_for("viper", task="door-v0"), "their .yaml file"),
        (spec_for("diffusion", noise=False, num_sample=2), "do nothing"),
        (spec_for("contrastive", training={"every": 1}), "without keep_learning"),
        (spec_for("contrastive", demo=EXPERTS[0], keep_learning=True), "two or more demos"),
        (spec_for("genrl", text="0", video=EXPERTS[0]), "needs one prompt"),
        (spec_for("genrl", task="walker_walk"), "Did you mean 'walker-walk'"),
        (spec_for("genrl", encoder=None), "Pass it as encoder="),
        (spec_for("genrl", encoder="pixels"), "embeddings of width 16"),
        (spec_for("genrl", align="initial", every=4), "Leave out every"),
    ],
)
def test_a_bad_spec_is_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        rw.score(spec, marching(1))


@pytest.mark.parametrize(
    ("kind", "paid"),
    [
        ("viper", [1.0893, 0.54, 0.7786]),
        ("diffusion", [0.4198, -0.8053, -0.5985]),
        ("contrastive", [1.0, 1.0, 0.9992]),
        ("genrl", [0.8135, 0.7774, 0.8225]),
    ],
)
def test_models_of_version_1_pay_what_they_paid_when_they_were_saved(kind, paid):
    assert rw.score(spec_for(kind), marching(3, 1)) == pytest.approx(paid, abs=1e-4)


@pytest.mark.parametrize("source", ["tokenizer", "diffusion"])
def test_the_command_takes_a_tokenizer_of_version_1_from_any_model(source, tmp_path):
    np.save(tmp_path / "video.npy", wandering(9, 0))
    flags = ["--steps", "1", "--tokenizer", str(MODELS[source]), "--out", str(tmp_path / "model")]
    main(["fit", "viper", str(tmp_path / "video.npy"), *flags, "--options", '{"batch": 1}'])
    key = "codebook.embedding.weight"
    assert torch.equal(
        weights(tmp_path / "model")[f"vqgan.{key}"], weights(MODELS["tokenizer"])[key]
    )


def test_novelty_state_version_1(tmp_path):
    """All weights were 0 but the target's last biases, which were 1. Adam then took one step."""
    content = lzma.decompress((FIXTURES / "novelty-state-v1.safetensors.xz").read_bytes())
    (tmp_path / "reward.safetensors").write_bytes(content)
    reward = rw.rewards.Novelty()
    rw.load(reward, tmp_path)
    assert reward(square([0])) == pytest.approx([512 * (1 - 1e-4) ** 2 / 2])
    assert len(reward.state()["frames"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_published_size_takes_a_step(kind, tmp_path):
    own = {key: value for key, value in settings_for(kind).items() if key not in TINY[kind]}
    own |= {"preset": "published", "steps": 1, "validation": 0}
    videos = [marching(48), marching(48, 1)] if kind == "genrl" else [marching(7), marching(7, 1)]
    model = rw.rewards.fit(kind, videos, tmp_path, **own)
    assert np.isfinite(rw.score(spec_for(kind, model, standardise=False), marching(1))).all()
