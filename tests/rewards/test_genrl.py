"""GenRL's scores and alignments, and its mechanism with an encoder whose meaning is known."""

import math

import numpy as np
import pytest
import torch
from dm_control import suite
from fakes import counted
from scenes import MODELS, Where, marching, settings_for, spec_for, square

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.media.images import View
from rewardwrap.media.statistics import Statistics
from rewardwrap.media.videos import iter_frames
from rewardwrap.rewards import genrl
from rewardwrap.rewards.genrl.clips import pick_runs, prompt_clips
from rewardwrap.rewards.genrl.fitting import PRESETS, Reconstruct
from rewardwrap.rewards.genrl.prompts import PROMPTS
from rewardwrap.rewards.genrl.scores import Latents, causal, table
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import train

KL = 0.9 * math.log(0.9 / 0.25) + 0.1 * math.log(0.1 / 0.75)


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ("cosine", 1),
        ("max_cosine", 0.5),
        ("neg_mse", -0.7071),
        ("exp_neg_mse", 0.4931),
        ("neg_kl", -KL / math.log(2)),
        ("max_like", 3 * math.log(0.1)),
        ("combo", 1 - KL / math.log(2)),
    ],
)
def test_the_scores_of_three_like_variables(score, expected):
    seen = Latents(torch.tensor([[[0.9, 0.1]] * 3]).log(), torch.tensor([[2.0, 0]]))
    target = Latents(torch.tensor([[[0.25, 0.75]] * 3]).log(), torch.tensor([[1.0, 0]]))
    assert table(score, seen, target).item() == pytest.approx(expected, abs=1e-4)


def test_causal_alignment_finds_the_phase_and_minds_the_direction():
    gait = np.eye(4)[np.arange(16) % 4].T  # Four poses against sixteen targets.
    assert causal(gait[(2 + np.arange(20)) % 4], 1).tolist() == [1] * 19
    assert causal(gait[-np.arange(20) % 4], 7).tolist() == [0.5] * 13
    assert causal(gait[[0] * 9], 1).tolist() == [
        1 / 2,
        1 / 3,
        1 / 4,
        2 / 5,
        2 / 6,
        2 / 7,
        2 / 8,
        2 / 8,
    ]


@pytest.mark.parametrize(
    ("align", "paid"), [("initial", [4, 1, 1, 5, 0, 0]), ("sequence", [3, 3, 1, 5, 0, 0])]
)
def test_each_stretch_is_aligned_by_itself(align, paid, monkeypatch):
    """Step 1 is most like the first target, but the whole target fits best from the reset."""
    rows = [[3, 0, 0], [4, 3, 0], [0, 1, 3], [0, 0, 1], [5, 0, 0], [0, 0, 0], [0, 0, 0]]
    monkeypatch.setattr(genrl, "table", lambda *_: torch.tensor(rows, dtype=float))
    spec = spec_for("genrl", align=align, horizon=3)
    assert rw.score(spec, marching(6), per_step=True).tolist() == paid
    assert rw.score(spec, marching(6)).tolist() == [0] * 5 + [sum(paid)]


def test_a_prompts_clips_move_at_the_videos_own_speed():
    def clips(frames, which="all"):
        return prompt_clips(counted(frames - 1), View(), 4, which)[..., 0, 0, 0].tolist()

    assert (clips(2), clips(7)) == ([[0, 0, 1, 1]], [[3, 4, 5, 6]])
    assert (clips(2, "last"), clips(74, "last")) == ([[0, 0, 1, 1]], [[70, 71, 72, 73]])
    assert clips(9) == [[0, 1, 2, 3], [5, 6, 7, 8]]
    assert clips(74) == [list(range(start, start + 4)) for start in range(0, 71, 10)]
    assert all(len(set(np.ravel(clips(n)))) == n // 4 * 4 for n in range(4, 36))


def test_a_demo_stands_for_its_end_unless_its_statistics_are_from_before_that(tmp_path):
    def paid(video, **options):
        return rw.score(spec_for("genrl", video=video, **options), marching(15)).tolist()

    demo = marching(7)
    assert paid(demo) == paid(demo[-2:]) != paid(demo, clips="all")
    settings = rw.rewards.build(spec_for("genrl", video=demo))[0].settings
    Statistics(0, 1, 9, settings).save(tmp_path / "new.json")
    del settings["clips"]
    Statistics(0, 1, 9, settings).save(tmp_path / "old.json")
    assert paid(demo, standardise=tmp_path / "new.json") == paid(demo)
    assert paid(demo, standardise=tmp_path / "old.json") == paid(demo, clips="all")


def test_runs_fit_in_their_episodes_and_do_not_overlap():
    lengths = np.array([4, 11, 30])
    for seed in range(10):
        runs = pick_runs(lengths, 4, 100, seed)
        assert np.bincount(runs[:, 0]).tolist() == [1, 2, 7]
        assert (runs[:, 1] + 4 <= lengths[runs[:, 0]]).all() and (np.diff(runs[3:, 1]) == 4).all()
    assert len(pick_runs(lengths, 4, 5, 0)) == 5


def test_the_prompts_name_real_tasks_in_every_domain_that_has_a_goal_to_see():
    tasks = {f"{domain}-{task}" for domain, task in suite.ALL_TASKS}
    assert set(PROMPTS) <= tasks
    assert {name.split("-")[0] for name in tasks - set(PROMPTS)} - {
        name.split("-")[0] for name in PROMPTS
    } == {"lqr"}


@pytest.mark.slow
def test_each_prompt_pays_its_own_behaviour_most_and_decodes_to_it(tmp_path):
    """This tests the mechanism, and says nothing of how well language is understood."""
    places = [0, 5, 10, 15]
    sizes = {"channels": 8, "variables": 8, "classes": 8, "hidden": 64}
    settings = settings_for(
        "genrl", steps=300, batch=8, network=sizes, validation=0, learning_rate=3e-3
    )
    model = rw.rewards.fit("genrl", [square([place] * 8) for place in places], tmp_path, **settings)
    for index, place in enumerate(places):
        for prompt in ({"text": str(place)}, {"video": square([place] * 2)}):
            [reward] = rw.rewards.build(spec_for("genrl", model, **prompt))
            assert np.argmax([rw.score(reward, square([p] * 4)).mean() for p in places]) == index
            assert (
                reward.imagine()[:, 8::16, 8::16, 0].reshape(16, 16).argmax(1).tolist()
                == [place] * 16
            )


def test_each_episode_may_have_its_own_prompt():
    spec = spec_for("genrl", text={"a": "0", "b": "5"}, goal_key="task")
    paid = [rw.score(spec, marching(3), options={"task": name}).tolist() for name in "ab"]
    assert paid == [rw.score(spec_for("genrl", text=text), marching(3)).tolist() for text in "05"]
    assert paid[0] != paid[1]


def test_the_command_writes_what_a_prompt_means(tmp_path, monkeypatch):
    monkeypatch.setattr(rw.encoders, "load", lambda *_, **__: Where())
    arguments = ["imagine", str(MODELS["genrl"]), "--text", "5", "--out", str(tmp_path / "a.mp4")]
    main([*arguments, "--options", '{"encoder": "stand-in"}'])
    expected = rw.rewards.build(spec_for("genrl", text="5"))[0].imagine()
    written = (
        np.array(list(iter_frames(tmp_path / "a.mp4"))).reshape(16, 64, 4, 64, 4, 3).mean((2, 4))
    )
    assert np.abs(written - expected).mean() < 5
    with pytest.raises(SystemExit, match="does not exist yet"):
        main(arguments)


@pytest.mark.slow
def test_the_latents_hold_a_small_object_in_a_still_scene(tmp_path):
    frames = (
        np.random.default_rng(0).integers(128, size=(1, 64, 64, 3), dtype=np.uint8).repeat(4, 0)
    )
    for index, frame in enumerate(frames):
        frame[8 + 12 * index :][:2, 30:32] = 255
    episodes, recipe = (
        Episodes([frames], tmp_path),
        PRESETS["small"].changed({"steps": 200, "batch": 8}),
    )
    network = train(lambda: Reconstruct(episodes, recipe), 1, recipe, tmp_path / "snapshot").net
    rebuilt = network.decode(network.features(network(torch.tensor(frames))))
    assert rebuilt[:, 8:56:12, 30].mean(2).argmax(1).tolist() == [0, 1, 2, 3]
