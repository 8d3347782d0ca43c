import warnings

import gymnasium as gym
import minari
import numpy as np
import pytest
from fakes import Counter, episode
from minari.data_collector import EpisodeBuffer

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.integrations.rollouts import random_policy, record_episode
from rewardwrap.priors import Flow, data, fit

QUICK = {
    "steps": 150,
    "batch": 64,
    "learning_rate": 1e-2,
    "network": {"transforms": 2, "hidden": 16},
}
ONCE = {**QUICK, "steps": 1, "batch": 2}


def constant(count=200):
    """Short episodes that each keep to one action. A pair across two would spoil the fit."""
    levels = np.random.default_rng(0).uniform(-1, 1, (count, 1, 2))
    return [{"actions": level.repeat(3, axis=0)} for level in levels]


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    return fit(constant(), tmp_path_factory.mktemp("steady"), **QUICK)


def test_it_learns_to_keep_going_and_pairs_stay_within_episodes(steady):
    random = np.random.default_rng(0)
    past = random.uniform(-0.8, 0.8, (200, 2))
    assert np.abs(Flow(steady).decode(random.uniform(-1, 1, (200, 2)), past) - past).mean() < 0.1


@pytest.mark.parametrize("latent", ["quantile", "bounded", "gaussian", "scaled", "unbounded"])
def test_encoding_undoes_decoding_and_the_fast_path_agrees(steady, latent):
    flow, random = Flow(steady, latent=latent), np.random.default_rng(0)
    fast = flow.decoder(gym.spaces.Box(-9, 9, (2,)), 5)
    for _ in range(3):
        latents, past = random.uniform(-1, 1, (2, 5, 2)).astype(np.float32)
        actions = flow.decode(latents, past)
        np.testing.assert_allclose(flow.encode(actions, past), latents, atol=1e-3)
        np.testing.assert_allclose(fast(latents, past), actions, atol=1e-6)


def test_one_number_can_have_two_modes(tmp_path):
    actions = np.random.default_rng(0).choice([-1.0, 1.0], (20, 50))
    fit([{"actions": row} for row in actions], tmp_path, condition=None, **{**QUICK, "steps": 250})
    decoded = Flow(tmp_path).decode(np.linspace(-1, 1, 200)[:, None])
    assert np.mean(np.abs(np.abs(decoded) - 1) < 0.2) > 0.85  # A normal would have 0.22.
    assert np.mean(decoded > 0) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("condition", ["state", "image"])
def test_an_action_is_paired_with_what_was_seen_before_it(tmp_path, condition):
    levels = np.random.default_rng(0).integers(0, 2, (40, 6, 1))
    episodes = [
        {
            "actions": np.hstack([seen[:-1], 1.0 - seen[:-1]]),
            "observations": {"observation": seen, "desired_goal": seen * 0, "achieved_goal": seen},
            "frames": np.uint8(200 * seen)[..., None, None].repeat(8, 1).repeat(16, 2),
        }
        for seen in levels
    ]
    side = {"side": 4} if condition == "image" else {}
    flow = Flow(fit(episodes, tmp_path, condition=condition, **side, **QUICK))
    actions, conditions = flow.examples(episodes[0])
    np.testing.assert_allclose(flow.decode(0 * actions, conditions), actions, atol=0.15)
    sizes = {"state": ({"desired_goal": 1, "observation": 1}, None), "image": ({}, [4, 8])}
    assert (flow.layout.state, flow.layout.image) == sizes[condition]


def test_a_relabelled_recording_replays_through_the_env(tmp_path):
    options = '{"episode_length": 12}'
    main(
        [
            "record",
            "Pendulum-v1",
            "--out",
            str(tmp_path / "data"),
            "--size",
            "16",
            "--options",
            options,
        ]
    )
    settings = '{"condition": ["state", "image"], "chunk": 3, "side": 16, "batch": 8, "steps": 20}'
    out = str(tmp_path / "prior")
    main(["fit", "prior", str(tmp_path / "data"), "--out", out, "--options", settings])
    flow, file = Flow(out, latent="unbounded"), tmp_path / "data" / "episode_002.npz"
    env = rw.make("Pendulum-v1", action_prior=flow)
    env.reset(seed=2)
    executed = [env.step(latent)[4]["executed_action"] for latent in flow.relabel(file)]
    np.testing.assert_allclose(np.ravel(executed), rw.Recording.load(file).actions[:, 0], atol=1e-3)


def test_examples_are_padded_at_both_ends(tmp_path):
    given = {"actions": np.arange(5.0)}
    actions, past = Flow(fit(given, tmp_path, chunk=2, history=2, **ONCE)).examples(given)
    assert actions.tolist() == [[0, 1], [2, 3], [4, 4]]
    assert past.tolist() == [[0, 0], [0, 1], [2, 3]]


def test_end_flags_split_a_file_into_episodes(tmp_path):
    steps = np.arange(6.0)
    np.savez(
        tmp_path / "all",
        actions=steps,
        observations=-steps,
        terminals=steps == 1,
        timeouts=steps == 2,
    )
    found = list(data.episodes(tmp_path))
    assert [each.actions.ravel().tolist() for each in found] == [[0, 1], [2], [3, 4, 5]]
    assert found[2].observations[""].tolist() == [-3, -4, -5]


@pytest.mark.filterwarnings("ignore")
def test_a_minari_dataset_by_object_id_or_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    box, ends = gym.spaces.Box(-9, 9, (1,)), [False, True]
    steps = np.arange(3, dtype=np.float32)[:, None]
    buffers = [
        EpisodeBuffer(None, None, None, {"at": steps}, steps[1:] + k, [0, 0], ends, ends, {})
        for k in range(2)
    ]
    spaces = {"action_space": box, "observation_space": gym.spaces.Dict(at=box)}
    dataset = minari.create_dataset_from_buffers("own/counts-v0", buffers, **spaces)
    for source in (dataset, "own/counts-v0", tmp_path / "own" / "counts-v0"):
        found = list(data.episodes(source))
        assert [each.actions.ravel().tolist() for each in found] == [[1, 2], [2, 3]]
        assert found[1].observations["at"].ravel().tolist() == [0, 1]
    layout = Flow(fit(source, tmp_path / "out", condition="state", **ONCE)).layout
    assert (layout.state, layout.bounds) == ({"at": 1}, [[-9], [9]])


def recorded(path, **options):
    env = rw.make("Pendulum-v1", episode_length=5, **options)
    record_episode(env, random_policy(env, 0), 0, (8, 8)).save(path)
    return path


@pytest.mark.parametrize("scaled", [True, False])
def test_a_prior_is_refused_on_another_scale_than_it_was_recorded_with(tmp_path, scaled):
    file = recorded(tmp_path / "0.npz", action_scale=scaled)
    flow = Flow(fit([{"actions": np.zeros(3)}, file], tmp_path / "prior", **ONCE))
    for make in (rw.make, rw.make_vec):
        make("Pendulum-v1", action_scale=scaled, action_prior=flow)
        with pytest.raises(ValueError, match=f"Pass action_scale={scaled}"):
            make("Pendulum-v1", action_scale=not scaled, action_prior=flow)
    other = rw.Recording.load(recorded(tmp_path / "1.npz", action_scale=not scaled))
    with pytest.raises(ValueError, match="the same action_scale"):
        flow.relabel(other)
    with pytest.raises(ValueError, match="the same action_scale"):
        fit([file, other], tmp_path / "mixed", **ONCE)


def test_a_recording_through_a_flow_has_the_bounds_of_the_actions_that_ran(tmp_path):
    prior = fit({"actions": np.linspace(-2, 2, 9)}, tmp_path, **ONCE)
    file = recorded(tmp_path / "0.npz", action_prior=prior)
    assert rw.Recording.load(file).action_bounds.tolist() == [[-2], [2]]


def test_actions_that_look_scaled_get_a_warning_unless_their_bounds_are_given(tmp_path):
    small = {"actions": np.linspace(-1, 1, 9)}
    unknown = fit(small, tmp_path / "unknown", **ONCE)
    known = fit({**small, "action_bounds": [-2, 2]}, tmp_path / "known", **ONCE)
    with pytest.warns(UserWarning, match="pass action_scale=True"):
        rw.make("Pendulum-v1", action_prior=unknown)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This prior")
        rw.make("Pendulum-v1", action_prior=unknown, action_scale=True)
        rw.make("Pendulum-v1", action_prior=known)


def test_an_action_that_never_varies_stays_as_it_is(tmp_path):
    actions = np.column_stack([np.linspace(-1, 1, 30), np.full(30, 0.7)])
    flow = Flow(fit({"actions": actions}, tmp_path, **{**QUICK, "steps": 20}))
    assert flow.decode([[1, 1], [-1, -1]], actions[:2])[:, 1] == pytest.approx(0.7, abs=1e-4)


GOOD = {"actions": np.zeros((4, 1))}


@pytest.mark.parametrize(
    ("episodes", "settings", "message"),
    [
        ({"actions": np.zeros(4, int)}, {}, "needs continuous actions"),
        ({"action": np.zeros(4)}, {}, 'has no "actions"'),
        ({"actions": np.full(4, np.nan)}, {}, "not finite"),
        ([GOOD, {"actions": np.zeros((4, 2))}], {}, "episodes of one env"),
        ({**GOOD, "observations": np.zeros(9)}, {}, "has 4 actions"),
        (GOOD, {"chunk": 4}, "No episode has the 5 steps"),
        (GOOD, {"condition": "state"}, "needs observations"),
        (GOOD, {"condition": "image"}, "needs uint8"),
        (GOOD, {"condition": "action"}, "Did you mean 'actions'"),
        ({"actions": np.ones(9), "action_bounds": [1, -1]}, {}, "a finite low and high"),
        ({"actions": np.ones(9), "action_bounds": [0, 1, 2]}, {}, "a finite low and high"),
        (GOOD, {"keys": ["x"]}, "has no effect"),
        ("docs/examples/pendulum.mp4", {}, "holds no actions"),
    ],
)
def test_bad_data_and_settings_are_refused(
    episodes, settings, message, tmp_path, root, monkeypatch
):
    monkeypatch.chdir(root)
    with pytest.raises(ValueError, match=message):
        fit(episodes, tmp_path, **ONCE, **settings)
    assert list(tmp_path.iterdir()) == []


def test_a_stored_prior_of_version_1_opens(root):
    """Fitted on Counter's episodes, to give each step's number as its action."""
    env = rw.wrap(Counter(4), action_prior=root / "tests" / "fixtures" / "prior-v1")
    episode(env, seed=0, action=[0])
    assert np.ravel(env.unwrapped.actions) == pytest.approx([0, 1, 2, 3], abs=0.1)
