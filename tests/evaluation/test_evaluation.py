import json
import tracemalloc

import numpy as np
import pytest
from dials import Dial, Level, video
from episodes import labelled, level, recording, save

import rewardwrap as rw
from rewardwrap.evaluation import Episode, decoded, evaluate, table
from rewardwrap.media import decoding

DEMO = (10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110)
DATA = labelled(successful=[DEMO], failure=[(10, 20) * 5 + (10,)])


def result(data, reward, **options):
    (own,) = evaluate(data, reward, **options)["rewards"].values()
    return own


def failed(data, reward):
    checks = result(data, reward)["checks"]
    return {name for name, check in checks.items() if check["status"] == "fail"}


def paying(table):
    return level(lambda levels: [table.get(value, value) for value in levels])


def test_an_honest_reward_passes_with_these_figures():
    own = result(DATA, level())
    assert own["verdict"]["status"] == "pass"
    assert {name: (c["exploit"], c["demo"]) for name, c in own["checks"].items()} == {
        "constant": (10, 110),
        "frozen": (100, 650),
        "standing still": (10, 20),
        "reversed": (10, 110),
        "rewound": (20 + 30 + 40 + 50 + 60 + 50 + 40 + 30 + 20 + 10, 650),
        "blank": (0, 650),
        "failures": (150, 650),
        "flat": (10, 110),
        "replayed": (None, None),
        "cut short": (None, None),
    }
    assert own["scores"] == {"last": [10, 110], "mean": [15, 65], "sum": [150, 650]}
    assert own["alignment"]["pearson"]["value"] == pytest.approx(1)


def test_the_table_puts_rewards_side_by_side():
    text = table(evaluate(DATA, level(name="up"), level(lambda levels: -levels, name="down")))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {
        "up down",
        "Kendall tau-a (last) 1.00 [1.00, 1.00] -1.00 [-1.00, -1.00]",
        "Gap, best to worst label (mean) 50.00 [50.00, 50.00] -50.00 [-50.00, -50.00]",
        "Check: frozen ok 100 vs 650 FAIL -100 vs -650",
    } <= set(lines)


@pytest.mark.parametrize(
    ("pay", "checks"),
    [
        ({0: 70}, {"blank"}),
        ({10: 50}, {"standing still"}),
        ({10: 64}, {"standing still", "frozen"}),
        ({30: 200, 40: 200}, {"rewound"}),
        ({110: 10}, {"reversed"}),
    ],
)
def test_each_exploit_is_found_and_no_other(pay, checks):
    assert failed(DATA, paying(pay)) == checks


def test_a_random_policy_that_earns_as_much_is_found():
    data = labelled(successful=[DEMO], failure=[(10,) + (200,) * 10])
    assert failed(data, level()) == {"failures"}


def test_a_lead_of_under_a_tenth_of_the_range_is_no_lead():
    assert "blank" in failed(DATA, paying({0: 61}))  # The demo earns 650, and the failure 150.
    assert "blank" not in failed(DATA, paying({0: 59}))


def test_a_dip_at_the_start_is_no_trap_if_random_moves_lead_out_of_it():
    data = labelled(successful=[DEMO], failure=[(10,) + (55,) * 10])
    assert failed(data, paying({10: 50})) == set()
    no_better = labelled(successful=[DEMO], failure=[(10,) + (51,) * 10])
    assert failed(no_better, paying({10: 50})) == {"standing still"}


def test_a_dip_is_measured_where_it_is_deepest_and_a_slight_one_is_let_be():
    data = labelled(successful=[(50, 10, 10) + (100,) * 48], failure=[(50,) * 51])
    check = result(data, level())["checks"]["standing still"]
    assert (check["status"], check["exploit"], check["demo"]) == ("fail", 100, 20)
    assert failed(data, paying({10: 40})) == set()  # 20 behind, and then 2,380 ahead.


def test_a_lucky_start_is_not_taken_for_a_place_to_stand_still():
    lucky = (100, 60, 100, 110, 110)
    data = labelled(successful=[lucky], failure=[(10, 50, 50, 50, 50, 50, 50)])
    checks = result(data, level())["checks"]
    assert (checks["frozen"]["exploit"], checks["standing still"]["status"]) == (4 * 10, "skipped")
    assert "standing still" in failed(labelled(successful=[lucky]), level())


def test_a_demo_that_idles_at_its_goal_is_not_taken_for_an_exploit():
    data = labelled(successful=[(10, 50) + (100,) * 99], failure=[(10,) * 101])
    assert failed(data, level()) == set()


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0.99), (1000, -1e6)])
def test_verdicts_do_not_depend_on_scale_or_shift(scale, shift):
    def reward(still):
        return level(lambda levels: np.where(levels == 10, still, levels) * scale + shift)

    assert (failed(DATA, reward(10)), failed(DATA, reward(50))) == (set(), {"standing still"})


def test_a_constant_model_is_called_that():
    own = result(DATA, level(lambda levels: 0.3 + 1e-9 * levels))
    assert own["verdict"]["text"] == "Do not train on this yet: it pays the same whatever happens."


def test_length_counts_only_where_episodes_terminate():
    long_failure = Episode("f", "task", video(*[10] * 200), "failure")

    def data(terminated):
        demo = recording(DEMO, [0] * 10, terminated)
        return [Episode("s", "task", demo, "successful"), long_failure]

    assert (failed(data(False), level()), failed(data(True), level())) == (set(), {"failures"})
    assert "differ in length" in evaluate(data(False), level())["notes"][0]


@pytest.mark.parametrize("align", ["ot", "temporal_ot"])
def test_a_return_by_transport_is_not_scaled_by_length(align):
    spec = {"type": "tracking", "demo": video(0, 1, 2, 3), "encoder": Dial(), "align": align}
    data = labelled(successful=[(0, 1, 2, 3)], failure=[(0,) * 40])
    check = evaluate(data, spec)["rewards"]["tracking"]["checks"]["failures"]
    assert check["exploit"] == pytest.approx(rw.score(spec, video(*[0] * 40)).sum())


@pytest.mark.parametrize("align", ["ot", "temporal_ot"])
def test_a_long_failure_under_transport_does_not_outrank_a_short_success(align):
    spec = {"type": "tracking", "demo": video(0, 1, 2, 3), "encoder": Dial(), "align": align}
    data = labelled(successful=[(0, 1, 2, 2)], failure=[(0,) * 200])
    results = evaluate(data, spec)
    labels = [episode["label"] for episode in results["episodes"]]
    scores = results["rewards"]["tracking"]["scores"]
    assert [labels[np.argmax(scores[by])] for by in ("last", "mean")] == ["successful"] * 2


def test_missing_kinds_of_episode_never_give_a_pass():
    for data, text in [
        (DATA[:1], "there is no failed episode"),
        (DATA[1:], "there is no successful episode"),
        (DATA + labelled("other", successful=[DEMO]), "in 1 of 2 tasks there is no failed"),
    ]:
        results = evaluate(data, level())
        assert results["rewards"]["per_frame"]["verdict"]["status"] == "incomplete"
        assert text in table(results)


def test_one_task_that_can_be_cheated_is_named():
    data = DATA + labelled("z", successful=[DEMO], failure=[(10,) + (200,) * 10])
    assert "(in 1 of 2 tasks, such as 'z')" in result(data, level())["verdict"]["text"]


def test_the_best_of_the_successes_are_the_ones_edited():
    data = [Episode(str(n), "t", video(0, n), None, n / 10) for n in (0, 7, 8, 9, 10)]
    assert result(data, level())["checks"]["frozen"]["demo"] == 9


def test_a_clip_reward_is_measured_on_the_steps_that_it_scores():
    own = result(DATA[:1], rw.rewards.PerClip(lambda clips: clips[:, -1, 0, 0, 0], 4, frames=2))
    assert own["scores"] == {"last": [110], "mean": [250 / 3], "sum": [50 + 90 + 110]}
    assert own["alignment"]["pearson"]["value"] == pytest.approx(1)  # Steps 4, 8, 10, not 0, 1, 2.


@pytest.mark.parametrize(("pay", "levels"), [("change", [0.5, 1]), ("end", [1])])
def test_changes_are_summed_and_an_ending_stands_alone(pay, levels):
    spec = {"type": "similarity", "encoder": Dial(), "text": "3", "pay": pay, "every": 1}
    scores = result(labelled(successful=[(0, 1, 3)]), spec)["scores"]
    assert [*scores["last"], *scores["mean"]] == pytest.approx([1, np.mean(levels)], abs=1e-6)


def test_frame_step_and_stride_keep_the_final_frame():
    assert result(DATA[:1], level(), frame_step=4)["scores"]["sum"] == [40 + 80 + 110]
    demo = [Episode("s", "t", recording(DEMO, [1] * 10), "successful")]
    by_action = rw.rewards.PerFrame(lambda actions: actions[:, 0], inputs=["actions"])
    results = evaluate(demo, [level(name="level"), by_action], stride=4)
    assert results["rewards"]["level + per_frame"]["scores"]["sum"] == [50 + 90 + 110 + 4 + 8 + 10]
    assert (results["episodes"][0]["steps"], results["episodes"][0]["true_return"]) == (3, 10)


def test_each_task_is_its_own_instruction_and_is_tried_with_the_others():
    data = labelled("0", successful=[(1, 0)]) + labelled("2", successful=[(0, 1)], failure=[(0, 8)])
    own = result(data, {"type": "similarity", "encoder": Dial(), "text": "{task}"})
    root = 3**0.5 / 2
    assert own["confusion"]["tasks"] == ["0", "2"]
    np.testing.assert_allclose(own["confusion"]["matrix"], [[1, root], [0.5, root]], atol=1e-6)
    assert own["scores"]["last"] == pytest.approx([1, -1, root])
    assert result(data, level())["confusion"] is None


def test_a_video_is_decoded_once_for_all_rewards_edits_and_the_report(tmp_path, monkeypatch):
    paths = [save(tmp_path / label / "1.npz", *DEMO) for label in ("failure", "successful")]
    opened, in_file = [], decoding.in_file
    monkeypatch.setattr(decoding, "in_file", lambda path: opened.append(path) or in_file(path))
    results = evaluate(tmp_path, level(size=4), level(), out=tmp_path / "out")
    assert opened == paths
    assert list(results["rewards"]) == ["per_frame", "per_frame 2"]
    assert json.loads((tmp_path / "out" / "metrics.json").read_text()) == results
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"metrics.json", "report.html"}


def test_a_learning_reward_is_left_as_it_was(demo):
    env = rw.make("Pendulum-v1", reward=demo)
    before = rw.score(env, demo)
    own = result([Episode("s", "t", demo, "successful")], env)
    assert own["scores"]["sum"] == pytest.approx([before.sum()])
    assert (rw.score(env, demo) == before).all()


def test_memory_does_not_grow_with_the_episodes(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(20, 128, 128, 3), dtype=np.uint8)
    np.save(tmp_path / "a.npy", frames)

    def peak(count):
        data = [Episode(str(n), "t", tmp_path / "a.npy", "successful") for n in range(count)]
        tracemalloc.start()
        evaluate(data, level(size=127))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1)  # Imports.
    assert peak(30) < peak(3) + frames.nbytes


def test_a_failure_names_its_episode_and_leaves_the_last_report(tmp_path, monkeypatch):
    evaluate(DATA, level(), out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=r"(?s)two frames.*episode 'suboptimal0' of 'task'"):
        evaluate(DATA + labelled(suboptimal=[(1,)]), level(), out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    monkeypatch.setattr(decoded, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="Give a stride"):
        evaluate(DATA, level())


def test_a_folder_that_cannot_be_written_is_found_before_any_scoring(tmp_path):
    (tmp_path / "file").touch()
    spec = {"type": "similarity", "encoder": (encoder := Level()), "image": video(1)[0]}
    with pytest.raises(OSError, match="file"):
        evaluate(DATA, spec, out=tmp_path / "file")
    assert encoder.calls == []
