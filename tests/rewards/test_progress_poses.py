"""The pose route of `progress`, on a gantry that pushes a puck to a marker."""

import contextlib
import copy
import functools
import gc
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gantry import STEPS, Gantry, film, pushes
from scipy.ndimage import gaussian_filter
from scipy.stats import spearmanr

import rewardwrap as rw
from rewardwrap.evaluation import evaluate
from rewardwrap.media.images import View
from rewardwrap.media.videos import write_video
from rewardwrap.rewards import Progress
from rewardwrap.rewards.progress import ALIVE
from rewardwrap.rewards.progress.poses import placement, stages
from rewardwrap.rewards.progress.poses.decoding import decode
from rewardwrap.rewards.progress.poses.scene import Scene
from rewardwrap.rewards.progress.poses.spin import fit_spin
from rewardwrap.rewards.progress.poses.stages import ORIGIN, Parts, Thing
from rewardwrap.simulators.anatomy import Anatomy
from rewardwrap.simulators.replica import Replica
from rewardwrap.simulators.studio import Studio

FIXTURE = Path(__file__).parents[1] / "fixtures" / "progress-poses-v1"
film = functools.cache(film)


def demos(count=3, **options):
    return [film(seed, **options)[0] for seed in range(count)]


@pytest.fixture(scope="module")
def reward():
    with rw.wrap(Gantry(), reward=(reward := Progress(demos()))) as env:
        env.reset(seed=0)
    return reward


def play(env, seed, plan=pushes):
    paid = []
    for action in plan(env.reset(seed=seed)[0]):
        _, value, *ends, _ = env.step(action)
        paid.append(value)
        if any(ends):
            break
    return np.array(paid)


def mimes(observation):
    return pushes(observation) + np.array([0.12, 0, 0])


def test_slopes_predict_how_the_picture_changes():
    replica = Replica(Gantry(), resets=2)
    studio, x = Studio(replica, [0, 1], (128, 128)), replica.starts[0]
    with contextlib.closing(studio):
        pixels, slopes = studio.slopes(x, before := studio.picture(x))
        for entry in (0, 2, 4, len(x) - 1):  # The hand twice, the puck and the marker.
            change, predicted = 0.008 * np.eye(len(x))[entry], np.zeros_like(before)
            predicted.reshape(-1, 3)[pixels] = slopes @ change
            actual = studio.picture(x + change) - before
            actual, predicted = (gaussian_filter(each, (2, 2, 0)) for each in (actual, predicted))
            assert np.linalg.norm(actual - predicted) < 0.6 * np.linalg.norm(actual)


@pytest.mark.parametrize(("cameras", "tolerance"), [([0], 0.02), ([0, 1], 0.006)])
def test_poses_are_read_off_videos_and_a_second_camera_settles_depth(cameras, tolerance):
    view = View((96, 96 * len(cameras)), tuple(cameras))
    videos, truths = zip(*(film(seed, view) for seed in range(2)), strict=True)
    with rw.wrap(Gantry(), camera=0) as env:
        decoded = decode(env, videos, cameras)
    errors = np.linalg.norm(np.array(decoded.poses)[:, :, 1:4] - truths, axis=-1)
    assert errors.mean((0, 1)).max() < tolerance  # For the hand, the puck and the marker.


def test_a_marker_is_found_from_a_draw_that_covers_only_a_part_of_it(monkeypatch):
    replica = Replica(Gantry(), resets=40)
    scene = Scene(studio := Studio(replica, [0], (96, 96)), Anatomy(replica.model))
    truth, near = scene.mean.copy(), scene.mean.copy()
    truth[-1], near[-1] = truth[-1] + 0.11, near[-1] + 0.075  # The marker's y. Its radius is 0.025.
    frame, background = studio.picture(truth), placement.background_of(scene)
    monkeypatch.setattr(placement, "_draws", lambda _: np.array([scene.mean, near]))
    (guess,), _ = placement.guess_starts(scene, frame[None], background)
    studio.close()
    assert guess[-1] == pytest.approx(truth[-1], abs=0.05)  # They overlap, so gradients can work.


def test_the_expert_earns_more_than_its_actions_elsewhere_and_than_a_mime(reward):
    assert reward.route == "poses"
    env = rw.wrap(Gantry(), reward=reward)
    for seed in range(10, 15):
        elsewhere = env.reset(seed=seed + 10)[0]
        expert = play(env, seed)
        assert expert[0] < 0.6 and 0.85 < expert[-1] <= 1
        assert play(env, seed, mimes)[-1] < 0.6
        assert play(env, seed, lambda _: pushes(elsewhere))[-1] < expert[-1] - 0.05  # noqa: B023


def test_set_up_leaves_the_episode_and_every_random_stream_alone(capsys):
    def episodes(env):
        gc.collect()  # An unclosed env that is collected later would black out this one.
        np.random.seed(0)
        with env:
            seen = [env.reset(seed=3)[0], env.step(np.full(3, 0.1))[0], env.reset()[0]]
            return [*seen, env.render(), np.random.random()]

    plain = episodes(rw.wrap(Gantry(), camera="front"))
    np.testing.assert_equal(episodes(rw.wrap(Gantry(), reward=Progress(demos(1)))), plain)
    assert capsys.readouterr().err.count("pays from the simulator's state") == 1


def test_training_on_poses_renders_nothing(reward, monkeypatch):
    env = rw.wrap(Gantry(), reward=reward)
    monkeypatch.setattr(Gantry, "render", lambda self: pytest.fail("It rendered."))
    assert len(play(env, 0)) == STEPS


def test_one_argument_keeps_it_to_pixels(monkeypatch):
    monkeypatch.setattr(Replica, "__init__", lambda *_: pytest.fail("It copied the simulator."))
    env = rw.wrap(Gantry(), reward=Progress(demos(1), route="pixels"))
    play(env, 0)
    assert rw.terms(env)[0].route == "pixels"


def test_poses_that_do_not_look_like_the_demos_are_not_used():
    other = demos(1)[0].copy()
    other[other[..., 2] > other[..., 0].astype(int) + 60] = (230, 230, 30)  # Another puck.
    unchecked = {"path": other, "check": False}
    with pytest.warns(UserWarning, match="do not look like the demos"):
        play(env := rw.wrap(Gantry(), reward=Progress(unchecked)), 0)
    assert rw.terms(env)[0].route == "pixels"
    with pytest.raises(ValueError, match="cannot pay from poses"):
        rw.wrap(Gantry(), reward=Progress(unchecked, route="poses")).reset()


def test_a_demo_that_only_seems_to_repeat_is_still_paid_from_poses(monkeypatch):
    monkeypatch.setattr("rewardwrap.rewards.progress.demos.is_cyclic", lambda *_: True)
    with rw.wrap(Gantry(), reward=Progress(demos(1), route="poses")) as env:
        assert play(env, 10)[-1] > 0.85


def test_an_env_that_cannot_be_copied_is_paid_from_pixels(capsys):
    (gantry := Gantry()).rows = (row for row in ())
    play(env := rw.wrap(gantry, reward=Progress(demos(1))), 0)
    assert rw.terms(env)[0].route == "pixels" and "cannot be copied" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["cartpole-swingup", "ball_in_cup-catch"])
def test_a_body_with_no_object_stays_on_pixels(task, root):
    demo = root / "benchmarks" / "teaching" / "demos" / task / "0.mp4"
    with rw.make(f"rewardwrap/{task}-v0", reward=demo, quality="draft") as env:
        env.reset(seed=0)
        assert rw.terms(env)[0].route == "pixels"


@pytest.mark.slow
def test_it_follows_reachers_goal_from_demos_that_are_lit_differently(root):
    folder = root / "benchmarks" / "teaching" / "demos" / "reacher-easy"
    with rw.make("rewardwrap/reacher-easy-v0", reward=folder, action_repeat=4) as env:
        env.action_space.seed(0)
        paid, distances = [], []
        for seed in range(40):
            env.reset(seed=seed)
            paid.append(env.step(env.action_space.sample())[1])
            distances.append(env.unwrapped.physics.finger_to_target_dist())
    assert spearmanr(paid, distances).statistic < -0.9


def test_a_termination_is_a_success_only_near_the_goal(reward):
    assert play(rw.wrap(Gantry(terminate_at=13), reward=reward), 10)[-1] == pytest.approx(100)
    assert play(rw.wrap(Gantry(terminate_at=13), reward=reward), 10, mimes)[-1] < 1


@pytest.mark.slow
def test_saved_state_decides_the_route_and_spares_the_set_up(reward, tmp_path, monkeypatch):
    on_pixels = rw.wrap(Gantry(), reward=Progress(demos(), route="pixels"))
    for number, saved in enumerate([on_pixels, rw.wrap(Gantry(), reward=reward)]):
        rw.freeze(saved)
        expected = play(saved, 10)
        rw.save(saved, tmp_path / str(number))
        late = rw.wrap(Gantry(), camera=0, reward=copy.deepcopy(reward))  # Already set up.
        with monkeypatch.context() as patch:
            patch.setattr(Replica, "__init__", lambda *_: pytest.fail("It was set up again."))
            for env in (rw.wrap(Gantry(), reward=Progress(demos())), late):
                rw.load(env, tmp_path / str(number))
                rw.freeze(env)
                assert play(env, 10) == pytest.approx(expected)
    with pytest.raises(ValueError, match="state pays from poses"):
        rw.load(on_pixels, tmp_path / "1")


def test_a_state_of_format_1_pays_what_it_paid():
    env = rw.wrap(Gantry(), reward=Progress(demos(1)))
    rw.load(env, FIXTURE)
    assert play(env, 10)[[0, 6, 13]] == pytest.approx([0.334, 0.594, 0.929], abs=0.01)


def test_a_video_is_paid_as_the_live_episode_was(reward):
    env, video = rw.wrap(Gantry(), reward=reward), film(10)[0]
    scores = rw.score(env, video)
    assert np.abs(scores - play(env, 10)).mean() < 0.05
    assert rw.score(env, video, stride=4) == pytest.approx(scores[[3, 7, 11, 13]])
    assert rw.score(env, video[::-1])[:-1] == pytest.approx(scores[-2::-1])
    with pytest.raises(ValueError, match="needs its simulator"):
        rw.score(pickle.loads(pickle.dumps(reward)), video)
    with pytest.raises(ValueError, match="takes a MuJoCo env"):
        rw.score(Progress(demos(1), route="poses"), video)


def test_evaluate_edits_episodes_whose_poses_it_has_read(reward, tmp_path):
    def stalls(observation):
        return pushes(observation)[np.arange(STEPS).clip(max=3)]

    for label, plan in {"successful": pushes, "failure": stalls}.items():
        write_video(tmp_path / label / "0.mp4", film(10, plan=plan)[0], 30)
    (results,) = evaluate(tmp_path, reward)["rewards"].values()
    assert results["scores"]["last"] == pytest.approx([0.5, 0.92], abs=0.08)
    assert list(results["still"].values()) == pytest.approx([0.36], abs=0.03)


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_vector_envs_of_pixel_agents_pay_what_a_single_env_pays(reward, mode):
    expected, plan = play(rw.wrap(Gantry(), reward=reward), 10), pushes(Gantry().reset(seed=10)[0])
    gym.register("Gantry-v0", "gantry:Gantry") if "Gantry-v0" not in gym.registry else None
    envs = rw.make_vec("Gantry-v0", 2, mode=mode, pixels=16, reward=Progress(demos()))
    envs.reset(seed=10)
    assert [envs.step(np.array([a, a]))[1][0] for a in plan] == pytest.approx(expected, abs=1e-5)
    envs.close()


def scene(hand, thing, goal, distractor=(9, 9, 0)):
    return np.array(np.broadcast_arrays(hand, thing, goal, distractor), float).swapaxes(0, -2)


def carries(start, distractor):
    """The hand comes down 1 m onto a thing, and carries it 2 m along x to a goal."""
    down, along = np.linspace([0, 0, 1], [0, 0, 0], 11), np.linspace([0, 0, 0], [2, 0, 0], 5)[1:]
    hand, thing = start + np.r_[down, along], start + np.r_[0 * down, along]
    return scene(hand, thing, thing[-1], distractor)


PARTS = Parts(
    np.array([0]), [Thing(np.array([1]), np.array([2, 3, ORIGIN]))], np.array([2, ORIGIN])
)


def test_values_by_hand():
    fitted = stages.fit([carries([0, y, 0], [2, 0.1, 0]) for y in (0, 1, -2)], PARTS)
    assert fitted.anchors.tolist() == [2]  # Not the distractor, though one demo ends beside it.
    goal = np.array([7, 7, 0])
    start = goal - [2, 0, 0]
    done = 0.8 * 0.5 + 0.2 / (1 + 1 / 0.1)  # A whole path is left.
    near = 0.5 * 0.5 + 0.5 / (1 + 1 / 0.1)
    poses = [
        scene(start + np.array([0, 0, 1]), start, goal),
        scene(start, start, goal),
        scene(start, goal, goal),
    ]
    expected = [done + (1 - done) * 0.45 * near, done + (1 - done) * 0.45, 1]
    assert fitted.values(np.array(poses)) == pytest.approx(expected)
    assert [fitted.has_arrived(pose) for pose in poses] == [False, False, True]


def test_values_do_not_depend_on_where_the_scene_stands_or_on_its_units():
    shown, rng = [carries([0, y, 0], [5, 5, 0]) for y in (0, 1, -2)], np.random.default_rng(0)
    poses = rng.normal(size=(200, 4, 3)) * rng.choice([0.1, 1, 100], (200, 1, 1))
    values = stages.fit(shown, PARTS).values(poses)
    assert values.min() > 0 and values.max() <= 1 and values.mean() > ALIVE
    assert stages.fit([10 * demo for demo in shown], PARTS).values(10 * poses + 3) == pytest.approx(
        values
    )


def test_a_demo_that_ends_elsewhere_is_left_out_and_scattered_ends_are_refused():
    shown = [carries([0, y, 0], [5, 5, 0]) for y in (0, 1, -2, 3)]
    shown[0][:, 2] += [0, 3, 0]
    assert stages.fit(shown, PARTS).paths[0, -1] == pytest.approx([0, 0, 0])
    for number, demo in enumerate(shown):
        demo[:, 2, 2] = 3 * number
    with pytest.raises(stages.NoCommonGoal):
        stages.fit(shown, PARTS)


def test_an_object_that_settles_by_itself_is_not_under_way():
    still, dropped = (carries(np.zeros(3), [5, 5, 0]) for _ in range(2))
    dropped[0, 1, 2] = 0.5
    parts = PARTS._replace(things=[PARTS.things[0]._replace(untouched=[9])])
    np.testing.assert_equal(stages.fit([dropped], parts), stages.fit([still], parts))


def test_a_spin_pays_for_pace_in_the_demos_direction():
    def turning(steps):
        angles = np.cumsum([0, *steps])
        return scene([0, 0, 0], np.c_[np.cos(angles), np.sin(angles), 0 * angles], [0, 0, 0])

    parts = PARTS._replace(things=[Thing(np.array([1, 2]), np.array([ORIGIN]))])
    spin = fit_spin([turning([-0.5] * 10)], parts)
    assert spin.values(turning([-0.5, -1, -2, 0, 1])) == pytest.approx([1 / 17, 0.2, 0.5, 0, 0])
    assert fit_spin([turning([1, -1] * 10)], parts) is None


@pytest.mark.slow
def test_finger_spin_is_paid_for_pace_before_and_after_saving(root, tmp_path):
    folder = root / "benchmarks" / "teaching" / "demos" / "finger-spin"
    for _ in range(2):
        with rw.make("rewardwrap/finger-spin-v0", reward=folder) as env:
            rw.load(env, tmp_path) if any(tmp_path.iterdir()) else None
            env.reset(seed=0)
            paid = []
            for speed in (40, 0, -20, -40):
                env.unwrapped.physics.named.data.qvel["hinge"] = speed
                paid.append(env.step(np.zeros(2))[1])
            assert paid[:2] == pytest.approx([ALIVE] * 2, abs=1e-3) and 0.052 < paid[2] < paid[3]
            rw.save(env, tmp_path)


def test_a_second_object_pays_only_after_the_first():
    first = carries(np.zeros(3), [0, 5, 0])
    second = carries(np.array([0, 5, 0]), [2, 0, 0])[:, [0, 3, 2, 1]]
    second[:, 2] = first[0, 2]
    things = [Thing(np.array([point]), np.array([ORIGIN])) for point in (3, 1)]
    fitted = stages.fit([np.r_[first, second]], PARTS._replace(things=things))
    assert fitted.points.tolist() == [1, 3]
    away, goals = [9, 9, 9], [[2, 0, 0], [2, 5, 0]]
    in_order, reversed_, both = fitted.values(
        np.array(
            [[away, a, away, b] for a, b in [(goals[0], [0, 5, 0]), ([0, 0, 0], goals[1]), goals]]
        )
    )
    assert reversed_ < 0.5 < in_order < both == pytest.approx(1)
