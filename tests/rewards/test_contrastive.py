"""The contrastive reward, its losses, its training in a run, and embeddings as observations."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import episode, episodes_of
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scenes import (
    FIXTURES,
    MODELS,
    OTHERS,
    March,
    marching,
    settings_for,
    spec_for,
    square,
    wandering,
)

import rewardwrap as rw
from rewardwrap.media.color import to_lab
from rewardwrap.rewards.contrastive import losses
from rewardwrap.wrappers.embedded import Embedded, VectorEmbedded

TRAINING = {"warmup": 1, "every": 4, "learning_rate": 0.01}
ONE = 1 / 0.07


def network():
    return rw.rewards.build(spec_for("contrastive"))[0].network


def embedded(frames):
    return network().embed(torch.tensor(to_lab(frames)))


def learning(length=7, **training):
    spec = spec_for(
        "contrastive", keep_learning=True, training=TRAINING | training, score="distance"
    )
    return rw.wrap(March(length), reward=spec)


def test_step_by_step_equals_the_whole_episode_and_a_short_demo_is_held():
    demo = wandering(4, 0)
    ours, theirs = (network().follow(embedded(video)[None])[0][0] for video in (marching(7), demo))
    theirs = theirs[[1, 2, 3, 4, 4, 4, 4]]
    whole = {
        "cosine": torch.cosine_similarity(ours[1:], theirs),
        "distance": -(ours[1:] - theirs).norm(dim=1),
    }
    for score, expected in whole.items():
        env = rw.wrap(March(7), reward=spec_for("contrastive", demo=demo, score=score))
        for _ in range(2):
            assert episode(env)[0] == pytest.approx(expected.tolist(), abs=1e-5)


def test_demos_are_averaged_drawn_stretched_or_named():
    def spec(demo, **options):
        return spec_for("contrastive", demo=demo, score="distance", **options)

    each = [rw.score(spec(demo), marching(5)) for demo in OTHERS[:2]]
    assert rw.score(spec(OTHERS[:2]), marching(5)) == pytest.approx(np.mean(each, 0), abs=1e-5)
    env = rw.wrap(March(5), reward=spec(OTHERS[:2], pick="one"))
    drawn = [
        [np.allclose(episode(env, seed)[0], one, atol=1e-5) for one in each] for seed in range(8)
    ]
    assert np.sum(drawn, 1).tolist() == [1] * 8 and np.any(drawn, 0).all()
    assert rw.score(
        spec(marching(5).repeat(2, 0)[:-1], demo_frames=6), marching(5)
    ) == pytest.approx([0] * 5, abs=1e-5)
    named = spec({"a": OTHERS[0], "b": OTHERS[1]}, goal_key="task")
    assert rw.score(named, marching(5), options={"task": "b"}) == pytest.approx(each[1])


def test_the_losses_on_embeddings_at_right_angles():
    x, y = torch.eye(2)
    assert losses.pair_loss(torch.eye(2), torch.eye(2).flip(0)) == pytest.approx(
        math.log(2 + math.exp(ONE))
    )
    assert losses.sequence_loss(torch.stack([x, x, y, y])) == pytest.approx(0, abs=1e-5)
    assert losses.sequence_loss(torch.stack([x, y, x, y])) == pytest.approx(
        2 * math.log(2 + math.exp(ONE))
    )
    # Two videos whose frames are all alike: 16 tower rows, a margin of 1, and 4 rows of frames.
    assert losses.frame_loss(torch.ones(2, 4, 2), 0, 1, 3) == pytest.approx(
        math.log(15) + 1 + math.log(3)
    )


def test_the_second_prediction_builds_on_the_first():
    class Counting:
        """Always guesses the axis after the one that it was last shown."""

        def follow(self, inputs, carry):
            return inputs, carry

        def predictor(self, outputs):
            return outputs.roll(1, -1)

    video = torch.eye(8)[None]
    assert losses.prediction_loss(Counting(), video, 5) == pytest.approx(0, abs=1e-4)
    assert losses.prediction_loss(
        Counting(), video[:, [0, 1, 2, 3, 4, 5, 7, 6]], 5
    ) == pytest.approx(ONE, abs=1e-4)


def test_a_batch_takes_the_same_steps_of_every_video():
    ramp = np.arange(60, dtype=np.uint8).reshape(-1, 1, 1, 1).repeat(3, 3)
    lengths = set()
    for seed in range(20):
        lab = losses.batch([ramp], [ramp + 100], 2, 40, np.random.default_rng(seed))
        steps = np.abs(lab[0, :, 0, 0, :1].numpy() - to_lab(ramp)[:, 0, 0, 0]).argmin(1)
        assert np.array_equal(lab[3], to_lab(ramp + 100)[steps]) and (np.diff(steps) > 0).all()
        lengths.add(len(steps))
    assert max(lengths) <= 40 and 32 < min(lengths) < 39


def test_a_fit_tells_unseen_experts_from_others(tmp_path):
    """Both wander, the experts in the top half and the others in the bottom half."""
    places = np.random.default_rng(0).integers(8, size=(10, 9))
    experts, others = ([square(row + shift) for row in places] for shift in (0, 8))
    settings = settings_for("contrastive", steps=40, negatives=others[:6], learning_rate=0.01)
    model = rw.rewards.fit("contrastive", experts[:6], tmp_path, **settings)
    spec = spec_for("contrastive", model, demo=experts[:6])
    good, bad = ([rw.score(spec, video)[-1] for video in side[6:]] for side in (experts, others))
    assert min(good) > max(bad) + 0.2


def test_it_learns_on_schedule_and_then_stops():
    env = learning(warmup=2, steps=24)
    runs = [episode(env) for _ in range(6)]
    # Steps 8, 12 | 16, 20 | 24 are due. Step 4 fell in the warm-up.
    assert [infos[-1]["reward/contrastive/updates"] for _, infos in runs] == [0, 0, 2, 4, 5, 5]
    assert runs[0][0] == runs[1][0] != runs[2][0] and runs[4][0] == runs[5][0]
    assert runs[5][0] == pytest.approx(rw.score(env, marching(7)), abs=1e-5)
    assert "frames" not in rw.terms(env)[0].state()


def test_an_episode_keeps_the_weights_that_it_began_with():
    envs = rw.wrap(
        SyncVectorEnv([lambda: March(7), lambda: March(20)]), reward=rw.terms(learning())
    )
    (first, second), [long] = episodes_of(envs, 20)
    assert first != second
    assert long == pytest.approx(
        rw.score(spec_for("contrastive", score="distance"), marching(20)), abs=1e-5
    )


def test_a_saved_run_goes_on_the_same_with_gradients_off(tmp_path):
    env, resumed = learning(capacity=20), learning(capacity=20)
    before = torch.get_rng_state()
    for _ in range(3):
        episode(env)
    rw.save(env, tmp_path)
    assert rw.terms(env)[0].state()["lengths"].tolist() == [8, 8]
    with torch.inference_mode():
        rw.load(resumed, tmp_path)
        paid = [episode(resumed)[0] for _ in range(2)]
    assert paid == [episode(env)[0] for _ in range(2)] and paid[0] != paid[1]
    assert torch.equal(before, torch.get_rng_state())


def test_state_version_1():
    """Saved after one episode, with what it then paid in the next."""
    env = rw.wrap(March(7), reward=spec_for("contrastive"))
    rw.load(env, FIXTURES / "contrastive-state-v1")
    paid, infos = episode(env)
    assert paid[:3] == pytest.approx([0.9999796, 0.9999229, 0.9995725], abs=2e-6)
    assert infos[-1]["reward/contrastive/updates"] == 1


def test_the_frame_encoder_can_be_left_as_it_is():
    episode(env := learning(sequence_only=True))
    state = rw.terms(env)[0].state()
    changed = {
        k.split(".")[0]
        for k, v in network().state_dict().items()
        if not np.array_equal(state[f"network/{k}"], v)
    }
    assert changed == {"lstm", "head", "predictor"}


def test_the_observation_is_the_stacks_embeddings_and_only_new_frames_are_encoded():
    env, sizes = Embedded(rw.wrap(March(3), pixels=64, frame_stack=2), MODELS["contrastive"]), []
    assert env.observation_space == gym.spaces.Box(-np.inf, np.inf, (16,), np.float32)
    frames = np.array(
        [rw.media.images.resize(rw.media.images.resize(f, (64, 64)), (32, 32)) for f in marching(3)]
    )
    expected = embedded(frames)[[0, 0, 0, 1, 1, 2, 2, 3]].reshape(4, 16).numpy()
    with network().colour.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0]))):
        for _ in range(2):
            seen = [env.reset()[0], *(env.step(np.zeros(1))[0] for _ in range(3))]
            assert np.array(seen) == pytest.approx(expected, abs=1e-5)
    assert sizes == [1] * 8
    with pytest.raises(ValueError, match="Add pixels=64"):
        Embedded(March(), MODELS["contrastive"])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_env_sees_what_its_single_envs_would(mode):
    def vector(wrap):
        makers = [lambda n=n: wrap(rw.wrap(March(n), pixels=32, frame_stack=3)) for n in (2, 5)]
        return SyncVectorEnv(makers, autoreset_mode=mode)

    batched = VectorEmbedded(vector(lambda env: env), MODELS["contrastive"])
    singles = vector(lambda env: Embedded(env, MODELS["contrastive"]))
    assert batched.observation_space == singles.observation_space
    assert batched.reset()[0] == pytest.approx(singles.reset()[0], abs=1e-5)
    for _ in range(7):
        ours, theirs = (envs.step(np.zeros((2, 1))) for envs in (batched, singles))
        assert ours[0] == pytest.approx(theirs[0], abs=1e-5)
        for pair in zip(ours[4].get("final_obs", ()), theirs[4].get("final_obs", ()), strict=True):
            assert pair[0] == pytest.approx(pair[1], abs=1e-5)
