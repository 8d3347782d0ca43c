import json

import numpy as np
import pytest
from dials import video
from episodes import graded, labelled, recording, save
from hypothesis import given
from hypothesis import strategies as st

from rewardwrap.evaluation import Dataset, Episode, PolicyRanking, evaluate, load
from rewardwrap.media import decoding
from rewardwrap.rewards import PerFrame

CLEAN = """id,task,frames,quality_label,partial_success
a,"open, then shut",v/a.npz,successful,1
b,"open, then shut",v/b.npz,failure,0.25
"""
ROWS = [
    ("a", "open, then shut", "a.npz", "successful", 1),
    ("b", "open, then shut", "b.npz", "failure", 0.25),
]


@pytest.fixture
def read(tmp_path):
    for name in "abc":
        save(tmp_path / "v" / f"{name}.npz", 0, 1)

    def read(text, name="episodes.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load(tmp_path / name, **options)

    return read


def rows(dataset):
    return [
        (e.id, e.task, e.frames.name, e.quality_label, e.partial_success) for e in dataset.episodes
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Episodes of May,,,,\n,,,,\n" + CLEAN.replace("\nb", "\n\n,,,,\nb") + ",,,,\n",
        "sep=;\nID;Task;Frames;Quality Label;Partial success\n"
        "a;open, then shut;v\\a.npz;Successful;1,0\nb;Open,  then shut ;v\\b.npz;FAILURE;0,25\n",
        "frames\tid\tnote\tpartial_success\tquality_label\ttask\n"
        "v/b.npz\tb\t\t25%\tfailure\topen, then shut\n"
        "v/a.npz\ta\tx\t100%\tsuccessful\topen, then shut",
        CLEAN.replace(",v", ", v").replace(',"', ', "') + CLEAN.splitlines()[0],
    ],
    ids=["clean", "windows", "title and gaps", "german", "tabs and percent", "typed"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(read, text):
    assert rows(read(text)) == ROWS


def test_json_lines_and_a_json_list_read_as_the_csv_does(read):
    keys = "id", "task", "frames", "quality_label", "partial_success"
    objects = [dict(zip(keys, row, strict=True)) | {"frames": f"v/{row[2]}"} for row in ROWS]
    objects.append({"frames": "not/here.mp4", "is_robot": False, "lang_vector": [0.1]})
    lines = read("\n\n".join(map(json.dumps, objects)), "episodes.jsonl")
    assert rows(lines) == rows(read(json.dumps(objects, indent=2), "episodes.JSON")) == ROWS
    assert lines.notes == ["Left out, as is_robot is false: 1."]


def test_id_and_task_are_optional(read):
    dataset = read("frames,quality_label\nv/a.npz,failure\n")
    assert rows(dataset) == [("v/a.npz", "episodes", "a.npz", "failure", None)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,t,v/c.npz,sucessful,1", "line 4: .*Did you mean 'successful'"),
        ("c,t,v/gone.npz,failure,1", "line 4: .*gone.npz"),
        ("c,t,,failure,1", "line 4: frames is empty"),
        ("c,,v/c.npz,failure,1", "line 4: task is empty"),
        ("c,t,v,failure,1", "line 4: 'v' holds 3 videos"),
        ("c,t,v/c.npz,failure,50", "line 4: partial_success must be from 0 to 1"),
        ("c,t,v/c.npz,failure,half", "line 4: partial_success must be a number"),
        ("c,t,v/c.npz,failure,0,5", "line 4 has 6 cells under 5 headings"),
        ('c,t,v/c.npz,failure,"0\nd,t,v/c.npz,failure,0', "line 4 has a quote out of place"),
        ("c,t,v/c.npz,,", "line 4: 'c' has neither"),
        ('a,"open, then shut",v/c.npz,failure,0', "line 4: the id 'a' is also used on line 2"),
        ("c,t,v/c.npz,failure,", "'c' has none.*--by"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN + row)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("video,label\na,b", "m.csv", "no row has the headings frames"),
        ("frames,quality_label,Frames\n", "m.csv", "two columns named 'frames'"),
        ("frames,quality_label\n", "m.csv", "lists no episode"),
        (CLEAN.encode("utf-16"), "m.csv", "Save it as CSV UTF-8"),
        ('\n{"frames": ', "m.jsonl", "line 2 is not one JSON object"),
        ("3", "m.jsonl", "line 1: expected an object"),
        ("", "m.xlsx", "Choose from: .csv"),
    ],
)
def test_a_bad_manifest_gets_its_cause(read, text, name, message):
    with pytest.raises(ValueError, match=message):
        read(text, name)


def test_the_field_that_ranks_can_be_chosen(read):
    mixed = CLEAN + "c,t,v/c.npz,failure,null"
    assert (read(CLEAN).by, len(read(mixed, by="quality_label").episodes)) == ("partial_success", 3)
    only_graded = read(mixed, by="partial_success")
    assert rows(only_graded) == ROWS
    assert "1 of 3" in only_graded.notes[0]


def test_folders_give_labels_and_tasks(tmp_path):
    for name in ["Successful/1", "failure/1", "push/failure/seed/2"]:
        save(tmp_path / "data" / f"{name}.npz", 0, 1)
    assert rows(load(tmp_path / "data")) == [
        ("Successful/1.npz", "data", "1.npz", "successful", None),
        ("failure/1.npz", "data", "1.npz", "failure", None),
        ("failure/seed/2.npz", "push", "2.npz", "failure", None),
    ]
    recording((0, 1), [1]).save(tmp_path / "data" / "failures" / "3.npz")
    with pytest.raises(ValueError, match=r"failures/3\.npz has no label"):
        load(tmp_path / "data")
    assert len(load(tmp_path / "data", ["failures", "Failure", "successful"]).episodes) == 4


def test_recordings_are_labelled_by_thirds_of_their_returns(tmp_path):
    for number, total in enumerate([-90, -61, -59, -29, 0]):
        recording((0, 1, 2), [total - 1, 1]).save(tmp_path / f"episode_{number}.npz")
    dataset = load(tmp_path)
    assert [dataset.outcome(episode) for episode in dataset.episodes] == [0, 0, 1, 2, 2]
    assert "suboptimal from -60, successful from -30" in dataset.notes[0]
    finer = load(tmp_path, by="partial_success")
    assert [finer.outcome(episode) for episode in finer.episodes] == [0, 0.32, 0.34, 0.68, 1]


def test_recordings_of_one_policy_are_not_split_into_good_and_bad(tmp_path):
    for total in (847, 850):
        recording((0, 1), [total]).save(tmp_path / f"{total}.npz")
    with pytest.raises(ValueError, match="847 to 850, too alike"):
        load(tmp_path)


def picks(episodes, **options):
    return {
        task: [episode.id for episode in own]
        for task, own in PolicyRanking(Dataset(episodes), **options).tasks.items()
    }


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(5, [0, 0.5, 1, 0, 1]), (None, [0, 0.5, 1, 0, 1, 0]), (2, [0, 1]), (4, [0, 0.5, 1, 1])],
)
def test_graded_outcomes_take_turns_and_a_small_budget_spans_them(budget, expected):
    sampler = PolicyRanking(Dataset(graded([1, 0, 0.5, 0, 1, 0])), per_task=budget)
    assert [episode.partial_success for episode in sampler.episodes] == expected


def test_labels_are_limited_each_and_a_task_with_one_outcome_is_dropped():
    episodes = labelled("a", failure=[(0, 1)] * 5, successful=[(0, 1)]) + labelled(
        "b", failure=[(0, 1)] * 2
    )
    ((task, ids),) = picks(episodes, per_label=2).items()
    assert (task, [id[:-1] for id in ids]) == ("a", ["failure", "successful", "failure"])
    assert list(picks(episodes, unranked=True)) == ["a", "b"]


@given(st.integers(0, 2**40), st.randoms())
def test_picks_survive_new_tasks_and_another_row_order(seed, random):
    tasks = [labelled(task, failure=[(0,)] * 6, successful=[(0,)] * 6) for task in "abcd"]
    before = picks([e for own in tasks[1:] for e in own], per_label=2, seed=seed)
    everything = random.sample([e for own in tasks for e in own], 48)
    assert before.items() < picks(everything, per_label=2, seed=seed).items()
    fewer, more = (picks(everything, max_tasks=count, seed=seed) for count in (2, 3))
    assert len(fewer) == 2
    assert fewer.items() < more.items()


def test_the_seed_decides_the_picks():
    episodes = labelled(failure=[(0,)] * 4, successful=[(0,)])
    firsts = {picks(episodes, per_label=1, seed=seed)["task"][0] for seed in range(30)}
    assert firsts == {"failure0", "failure1", "failure2", "failure3"}


@pytest.mark.parametrize(
    ("step", "lengths"), [(4, [4, 8, 10]), (5, [5, 10]), (20, [10]), (None, [10])]
)
def test_prefixes_end_with_the_final_frame_and_are_decoded_once_and_late(
    tmp_path, monkeypatch, step, lengths
):
    opened, in_file = [], decoding.in_file
    monkeypatch.setattr(decoding, "in_file", lambda path: opened.append(path) or in_file(path))
    for label in ("failure", "successful"):
        save(tmp_path / label / "1.npz", *range(10))
    prefixes = iter(PolicyRanking(load(tmp_path), frame_step=step, size=4))
    assert opened == []
    first = next(prefixes)
    assert (len(opened), first.frames.shape[1:]) == (1, (4, 4, 3))
    seen = [prefix.frames[:, 0, 0, 0].tolist() for prefix in [first, *prefixes]]
    assert seen == [list(range(length)) for length in lengths] * 2
    assert len(opened) == 2


def test_a_prefix_reports_its_clip_under_frame_numbers():
    episodes = [
        Episode(label, "t", video(*range(101)), label) for label in ("failure", "successful")
    ]
    prefixes = list(PolicyRanking(Dataset(episodes)))
    frames, numbers = prefixes[70].clip(8)
    assert frames[:, 0, 0, 0].tolist() == numbers == [0, 10, 20, 30, 40, 50, 60, 70]
    assert prefixes[100].clip(5)[1] == [0, 25, 50, 75, 100]
    assert (prefixes[2].clip(8)[1], prefixes[2].clip(1)[1]) == ([0, 1, 2], [2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_task": 1}, "at least 2"),
        ({"frame_step": 0}, "frame_step"),
        ({"max_tasks": 0}, "max_tasks"),
        ({"per_label": 3}, "ranked by partial_success"),
    ],
)
def test_limits_that_make_no_sense_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PolicyRanking(Dataset(graded([0, 1])), **options)


def test_a_dataset_and_episodes_with_capital_labels_can_be_evaluated():
    bright, dark = (np.full((3, 4, 4, 3), level, np.uint8) for level in (9, 2))
    episodes = [Episode("a", "task", bright, "Good"), Episode("b", "task", dark, "BAD")]
    dataset = load(episodes, labels=["Bad", "Good"])
    results = evaluate(dataset, PerFrame(lambda frames: frames[:, 0, 0, 0]))
    assert results["labels"] == ["bad", "good"]
    assert results["rewards"]["per_frame"]["ranking"]["last"]["gap/good-bad"]["value"] == 9 - 2


def test_a_list_of_paths_is_refused_with_what_to_give_instead():
    with pytest.raises(TypeError, match=r"Episode objects, got str.*successful/"):
        load(["a.mp4"])
