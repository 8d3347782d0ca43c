"""A reward's own render quality."""

from pathlib import Path

import numpy as np
import pytest

import rewardwrap as rw
from rewardwrap.media.files import read_arrays, write_arrays
from rewardwrap.rewards import PerFrame
from rewardwrap.simulators.quality import QUALITIES

CARTPOLE = "rewardwrap/cartpole-swingup-v0"
DEMO = Path(__file__).parents[2] / "benchmarks/teaching/demos/cartpole-swingup/0.mp4"
HAZY = """
<mujoco>
  <visual><map haze="0.8"/><rgba haze="1 0 0 1"/></visual>
  <asset><texture type="skybox" builtin="gradient" width="8" height="8"/></asset>
  <worldbody>
    <camera name="level" pos="0 -3 1" xyaxes="1 0 0 0 0 1"/>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 1"><joint name="a" type="slide"/><joint/><geom size="0.2"/></body>
  </worldbody>
  <actuator><motor joint="a" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def play(env, steps=3):
    """The observations and rewards of one short episode."""
    env.reset(seed=0)
    env.action_space.seed(0)
    results = [env.step(env.action_space.sample()) for _ in range(steps)]
    return np.array([each[0] for each in results]), np.array([each[1] for each in results])


def keeping(seen, **options):
    return PerFrame(lambda frames: [seen.append(frames[0].transpose(2, 0, 1)) or 0], **options)


@pytest.mark.parametrize("id", ["rewardwrap/walker-walk-v0", "Hopper-v5"])
def test_a_rewards_quality_changes_its_own_frames_and_no_others(id):
    expected = {}
    for quality in QUALITIES:
        with rw.make(id, pixels=40, quality=quality) as env:
            expected[quality] = play(env)[0], env.render()
    assert len({frames.tobytes() for frames, _ in expected.values()}) == 3
    for quality in QUALITIES:
        seen = {own: [] for own in QUALITIES}
        rewards = [keeping(seen[own], size=40, quality=own, name=own) for own in QUALITIES]
        with rw.make(id, pixels=40, quality=quality, reward=rewards) as env:
            np.testing.assert_array_equal(play(env)[0], expected[quality][0])
            np.testing.assert_array_equal(env.render(), expected[quality][1])
        for own in QUALITIES:
            np.testing.assert_array_equal(seen[own], expected[own][0])


def test_the_haze_has_the_models_colour_at_a_rewards_quality(tmp_path):
    (xml := tmp_path / "hazy.xml").write_text(HAZY)
    options, seen = {"id": "InvertedPendulum-v5", "env_kwargs": {"xml_file": str(xml)}}, []
    options["camera"] = "level"
    play(rw.make(**options, reward=keeping(seen, size=32, quality="fast")))
    np.testing.assert_array_equal(seen, play(rw.make(**options, pixels=32, quality="fast"))[0])


def test_terrain_that_a_task_uploads_shows_at_a_rewards_quality():
    options, seen = {"id": "rewardwrap/quadruped-escape-v0", "camera": 2}, []
    with (
        rw.make(**options, pixels=32, quality="draft") as twin,
        rw.make(**options, reward=keeping(seen, size=32, quality="draft")) as env,
    ):
        for seed in (0, 1):
            twin.reset(seed=seed), env.reset(seed=seed), env.step(np.zeros(12))
            np.testing.assert_array_equal(seen[-1], twin.step(np.zeros(12))[0])


def test_an_unknown_quality_is_refused():
    with pytest.raises(ValueError, match="Unknown quality 'best'"):
        rw.make(CARTPOLE, reward={"type": "progress", "demo": DEMO, "quality": "best"})


def progress(env_quality="exact", **options):
    spec = {"type": "progress", "demo": DEMO, **options}
    return rw.make(CARTPOLE, action_repeat=8, quality=env_quality, reward=spec)


def test_progress_draws_drafts_by_default():
    usual = play(progress())[1]
    np.testing.assert_array_equal(usual, play(progress("draft"))[1])
    assert not np.array_equal(usual, play(progress(quality="exact"))[1])


@pytest.mark.filterwarnings("error::UserWarning")
def test_demos_filmed_at_exact_pass_the_check_and_are_paid_as_fast_ones_are():
    paid = []
    for quality in ("exact", "fast"):
        with rw.make(CARTPOLE, action_repeat=8, quality=quality, pixels=(120, 160)) as env:
            env.reset(seed=1)
            demo = np.array([env.step([1])[0] for _ in range(12)]).transpose(0, 2, 3, 1)
        paid.append(play(progress(demo=demo), 15)[1])
    assert np.ptp(paid[0]) > 0.1
    np.testing.assert_allclose(*paid, atol=0.03)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_env_draws_at_the_rewards_quality(mode, tmp_path):
    spec = {"type": "progress", "demo": DEMO, "quality": "fast"}
    envs = rw.make_vec(CARTPOLE, 1, mode=mode, action_repeat=8, reward=spec)
    single = progress("fast", quality="fast")
    envs.reset(seed=0), single.reset(seed=0)
    for _ in range(3):
        assert envs.step(np.ones((1, 1)))[1][0] == pytest.approx(single.step(np.ones(1))[1], 1e-6)
    rw.save(envs, tmp_path)
    envs.close()
    header = read_arrays(tmp_path / "reward.safetensors", 1)[1]
    assert header["rewards"]["progress"]["quality"] == "fast"


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_state_keeps_the_quality_that_it_was_learned_at(has_begun, tmp_path):
    source, target = progress(quality="fast"), progress()
    play(source, 20)
    rw.save(source, tmp_path)
    if has_begun:
        play(target)
    rw.load(target, tmp_path)
    np.testing.assert_array_equal(play(target, 10)[1], play(source, 10)[1])
    with pytest.raises(ValueError, match="quality 'fast', but this reward has quality='exact'"):
        rw.load(progress(quality="exact"), tmp_path)


def test_a_distilled_state_keeps_its_teachers_quality():
    source, target = progress(quality="fast", distill=0.5), progress(distill=0.5)
    play(source, 20)
    rw.sync(source, target)
    (reward,) = rw.terms(target)
    assert reward.needs.view.quality == reward.teacher.view.quality == "fast"


def test_a_reward_that_learned_at_the_envs_quality_keeps_it_in_another_env():
    source = rw.make(CARTPOLE, quality="draft", reward={"type": "novelty"})
    target = rw.make(CARTPOLE, reward={"type": "novelty"})
    play(source)
    rw.sync(source, target)
    rw.freeze(source), rw.freeze(target)
    np.testing.assert_array_equal(play(target)[1], play(source)[1])


def test_a_state_that_names_no_quality_pays_at_the_envs(tmp_path):
    """So does every state that 0.1.0 saved."""
    source, target = progress(quality="exact"), progress()
    play(source, 20)
    rw.save(source, tmp_path)
    arrays, header = read_arrays(file := tmp_path / "reward.safetensors", 1)
    del header["rewards"]["progress"]["quality"]
    write_arrays(file, arrays, header, 1)
    rw.load(target, tmp_path)
    np.testing.assert_array_equal(play(target)[1], play(source)[1])
