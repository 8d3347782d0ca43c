"""The default reward, on a dot that has to cross the picture."""

import time
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rewardwrap as rw
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.media.images import resize
from rewardwrap.media.videos import write_video
from rewardwrap.rewards.progress import ALIVE, pixels
from rewardwrap.rewards.progress.demos import path_covered
from rewardwrap.rewards.progress.features import FeatureExtractor

START, GOAL, PIT = (0.5, 0.15), (0.5, 0.85), (0.15, 0.5)


def picture(place, side=32):
    rows, columns = (np.mgrid[:side, :side] + 0.5) / side
    dot = (0.12 - np.hypot(rows - place[0], columns - place[1])) * side
    return (40 + dot.clip(0, 1)[..., None] * [200, 120, 0]).astype(np.uint8)


def film(places, side=32):
    return np.stack([picture(place, side) for place in places])


def way(end, frames=21, start=START, rest=0):
    return [*np.linspace(start, end, frames), *[end] * rest]


class Dot(gym.Env):
    """Follows the places that `reset` is given, and then ends."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = action_space = gym.spaces.Discrete(1)
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        self.places, self.terminates = list(options["places"]), options["terminates"]
        return 0, {}

    def step(self, action):
        del self.places[0]
        over = len(self.places) == 1
        return 0, 0.0, over and self.terminates, over and not self.terminates, {}

    def render(self):
        return picture(self.places[0])


def make(demo=None, **options):
    demo = film(way(GOAL)) if demo is None else demo
    return rw.wrap(Dot(), reward={"type": "progress", "demo": demo, "size": 32, **options})


def play(env, places, terminates=False, **options):
    """The rewards, and what the ending added to the last."""
    env.reset(options={"places": places, "terminates": terminates, **options})
    steps = [env.step(0) for _ in places[1:]]
    return np.array([step[1] for step in steps]), steps[-1][4]["reward/progress/ending"]


def wander(seed, steps=150):
    moves = np.random.default_rng(seed).normal(0, 0.04, (steps, 2))
    return [START, *(START + moves.cumsum(0)).clip((0.1, 0.1), (0.9, 0.45))]


def trained(env):
    play(env, wander(0))
    play(env, wander(1))
    return env


def test_labels_follow_the_path_and_ignore_pauses_and_jitter():
    poses = np.array([[0], [0], [4], [4.5], [4], [10], [10], [10]])
    assert path_covered(poses).tolist() == [0, 0, 0.4, 0.4, 0.4, 1, 1, 1]
    assert path_covered(np.zeros((3, 1))).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("prepare", [lambda env: env, trained], ids=["fresh", "trained"])
def test_it_rises_along_the_demo_and_nothing_pays_less_than_staying_at_the_start(prepare):
    env = prepare(make())
    rw.freeze(env)
    along = play(env, way(GOAL))[0]
    assert along[0] < 0.3 and along[-1] > 0.85 and (np.diff(along[::4]) > 0).all()
    assert play(env, [START] * 4)[0].tolist() == [ALIVE] * 3
    anywhere = play(env, np.random.default_rng(0).uniform(size=(60, 2)))[0]
    assert anywhere.min() >= ALIVE and anywhere.max() <= 1


def test_it_tells_a_motion_from_its_reverse_and_from_standing_still():
    angles = np.linspace(0, 12 * np.pi, 120)
    circles = 0.5 + 0.3 * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    env = make(film(circles))
    play(env, np.repeat(circles[:20], 8, axis=0))
    rw.freeze(env)
    forwards, backwards = (play(env, places)[0].mean() for places in (circles, circles[::-1]))
    still = np.mean([play(env, [place] * 2)[0] for place in circles[:20]])
    assert forwards > 1.5 * backwards and forwards > 1.5 * still


def test_a_jump_too_far_for_optical_flow_is_not_taken_for_rest():
    extractor = FeatureExtractor((32, 32))
    pit, goal = extractor.embed(film([PIT, GOAL]))
    *flow, unrest = extractor.features(pit, goal)[extractor.motion].reshape(3, 7, 7)[:, 3, 5]
    assert abs(flow[0]) < 0.1 and unrest > 1
    assert not extractor.features(goal, goal)[extractor.motion].any()


def test_size_codec_pace_tint_and_idling_of_the_demos_hardly_show(tmp_path):
    for number, (frames, rest) in enumerate([(12, 0), (90, 60), (45, 200)]):
        tinted = film(way(GOAL, frames, rest=rest), side=90) + np.uint8([10, 5, 25])
        write_video(tmp_path / f"{number}.mp4", tinted)
    values = []
    for env in (make(), make(tmp_path)):
        play(trained(env), way(GOAL, rest=200))
        values.append(play(env, way(GOAL, rest=5))[0])
    assert np.corrcoef(values)[0, 1] > 0.95 and values[1][-1] > 0.7


def test_a_pose_that_either_side_holds_is_not_taken_for_a_tint():
    demos = [film(way(GOAL, start=start, rest=100)) + np.uint8(12) for start in (START, PIT)]
    env = make([{"path": demo, "check": False} for demo in demos])  # One starts elsewhere.
    play(trained(env), way((0.8, 0.7), rest=300))
    rw.freeze(env)
    held, goal = (play(env, [place] * 2)[0][0] for place in ((0.8, 0.7), GOAL))
    assert held < 0.2 and goal > 0.7


def test_the_goal_keeps_its_value_while_a_halfway_pose_loses_it():
    env = trained(make())
    halfway = play(env, way((0.5, 0.5), rest=300))[0][20:]
    goal = play(env, way(GOAL, rest=600))[0][20:]
    assert halfway[-1] < halfway[0] / 2
    assert goal.min() > 0.75


@pytest.mark.parametrize(
    ("on_termination", "end", "succeeds"),
    [
        ("auto", GOAL, True),
        ("auto", PIT, False),
        ("auto", (0.5, 0.5), False),
        ("auto", START, False),
        ("success", PIT, True),
        ("failure", GOAL, False),
    ],
)
def test_a_success_is_paid_for_ever_and_a_failure_is_not(on_termination, end, succeeds):
    env = make(on_termination=on_termination, gamma=0.9)
    rw.freeze(env)
    cut, nothing = play(env, way(end))
    ended, ending = play(env, way(end), terminates=True)
    assert nothing == 0 and (ended[:-1] == cut[:-1]).all()
    assert ended[-1] == pytest.approx(10 if succeeds else cut[-1])
    assert ending == pytest.approx(ended[-1] - cut[-1])


def test_an_env_that_can_fail_is_still_paid_for_success_however_often_it_comes():
    env = make(film(way(GOAL, rest=30)))
    for _ in range(15):
        ends = [(0.6, 0.15), PIT, (0.52, 0.84)]
        assert [play(env, way(end), True)[1] > 0 for end in ends] == [False, False, True]


@pytest.mark.parametrize(
    ("id", "demo", "policy", "succeeds"),
    [
        ("CartPole-v1", "3.mp4", lambda seen: int(seen[2] + seen[0] > 0), False),
        ("MountainCarContinuous-v0", "", lambda seen: np.sign(seen[1:]), True),
    ],
)
def test_endings_of_real_envs_are_told_apart(id, demo, policy, succeeds):
    demos = Path(__file__).parents[2] / "benchmarks" / "teaching" / "demos" / id / demo
    with rw.make(id, reward=demos) as env:
        for seed in range(3):
            (seen, _), terminated = env.reset(seed=seed), False
            while not terminated:
                seen, _, terminated, _, info = env.step(policy(seen))
            assert (info["reward/progress/ending"] > 90) == succeeds


def recorded(places, terminated=True, reward=-1.0):
    steps = len(places) - 1
    nothing, rewards = np.zeros(steps + 1), np.full(steps, reward)
    return rw.Recording(film(places), nothing, nothing[1:], rewards, terminated, not terminated, 30)


def successes(env, ends):
    return [play(env, way(end), terminates=True)[1] > 0 for end in ends]


def test_a_demo_that_stays_at_its_start_has_no_successful_ending():
    nearby = (0.5, 0.19)
    assert successes(make(film(way(nearby, 5, rest=50))), [nearby, GOAL] * 3) == [False] * 6


def test_no_fall_of_the_pole_is_paid_though_the_cart_drifts_in_the_demo():
    with gym.make("CartPole-v1", render_mode="rgb_array") as env:
        frames, (seen, _) = [], env.reset(seed=0)
        for _ in range(120):
            frames.append(resize(env.render(), (100, 150)))
            seen = env.step(int(seen @ [0.3, 0.5, 5, 1] > -0.04))[0]
    with rw.make("CartPole-v1", reward={"type": "progress", "demo": frames, "size": 42}) as env:
        env.action_space.seed(0)
        for seed in range(15):
            env.reset(seed=seed)
            while not (step := env.step(env.action_space.sample()))[2]:
                pass
            assert step[4]["reward/progress/ending"] == 0


@pytest.mark.parametrize(
    ("terminated", "reward", "succeeds"),
    [(True, -1, True), (True, 0, True), (False, -1, False), (True, 1, False)],
    ids=["costs time", "pays nothing", "truncated", "pays for lasting"],
)
def test_a_recording_tells_what_termination_means(terminated, reward, succeeds, tmp_path):
    recorded(way(GOAL), terminated, reward).save(tmp_path / "demo.npz")
    assert successes(make(tmp_path), [GOAL, (0.56, 0.66)]) == [succeeds] * 2


def test_a_recorded_success_does_not_make_failures_pay():
    ends = [PIT, (0.5, 0.62), START, GOAL]
    assert successes(make(recorded(way(GOAL))), ends * 3) == [False, False, False, True] * 3


@pytest.mark.slow
def test_every_success_of_acrobot_is_paid_from_one_recording():
    def swing(seen):
        return 2 if seen[5] > 0 else 0

    demo = record_episode(rw.make("Acrobot-v1"), swing, 100, (100, 100))
    with rw.make("Acrobot-v1", reward={"type": "progress", "demo": demo}) as env:
        for seed in range(12):
            step = env.reset(seed=seed)
            while not (step := env.step(swing(step[0])))[2]:
                pass
            assert step[1] == pytest.approx(100)


@pytest.mark.parametrize(
    ("given", "agents", "paid"),
    [(None, 0.999, 1000), (0.99, 0.999, 1000), (None, 0.9, 100), (0.8, 0.9, 10), (None, 1, 100)],
)
def test_a_success_is_paid_for_the_higher_of_two_discounts(given, agents, paid):
    env = make(gamma=given)
    rw.terms(env)[0].set_discount(agents)
    assert play(env, way(GOAL), terminates=True)[0][-1] == pytest.approx(paid)


def test_finishing_beats_lingering_though_the_discount_is_unknown(tmp_path):
    env, resumed, told = make(), make(), make(gamma=0.99)
    lingering = play(env, way(GOAL, rest=200))[0].sum()
    rw.save(env, tmp_path)
    for each in (resumed, told):
        rw.load(each, tmp_path)
    paid = [play(each, way(GOAL), terminates=True)[0][-1] for each in (env, resumed, told)]
    assert lingering > 150 and paid == pytest.approx([lingering, lingering, 100])


@pytest.mark.parametrize(("gamma", "spared"), [(0.9, 9), (None, 999)])
def test_standardising_does_not_make_failing_pay(gamma, spared):
    env = make(gamma=gamma, standardise={"mean": 0.55, "std": 0.25})
    rw.freeze(env)
    assert play(env, [START] * 3)[0] == pytest.approx([-2, -2])
    assert play(env, [START] * 3, terminates=True)[0] == pytest.approx([-2, -2 - 2.2 * spared])
    assert play(env, way(GOAL), terminates=True)[0][-1] > 35


def test_it_resumes_exactly_and_every_changes_nothing(tmp_path):
    env, resumed, batched = make(), make(), trained(make(every=7))
    for each in (trained(env), batched):
        play(each, wander(2, 720), terminates=True)
    rw.save(env, tmp_path)
    rw.load(resumed, tmp_path)
    expected = play(env, wander(3, 300))[0]
    assert play(resumed, wander(3, 300))[0].tolist() == expected.tolist()
    assert play(batched, wander(3, 300))[0].sum() == pytest.approx(expected.sum(), abs=1e-9)
    assert len(rw.terms(env)[0].state()["/past"]) == 1000


def test_it_fits_on_one_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in pools.info()}

    env, seen = make(), set()
    pools = pixels._LIBRARIES.select(user_api="blas")
    monkeypatch.setattr(pixels.Learner, "see", lambda *_: seen.update(threads()))
    with pools.limit(limits=2):
        play(env, way(GOAL))
        assert seen == {1} and threads() == {2}


def test_two_threads_that_score_leave_the_thread_limit_as_it_was(monkeypatch):
    route, pools = rw.terms(make())[0]._route, pixels._LIBRARIES.select(user_api="blas")
    monkeypatch.setattr(route, "_frames", lambda seconds, learn: time.sleep(seconds) or [])
    monkeypatch.setattr(route, "_values", lambda *_: [])
    with pools.limit(limits=2), ThreadPoolExecutor(2) as threads:
        list(threads.map(route.values, [[0.05], [0.1]], [False, False]))
        assert {pool["num_threads"] for pool in pools.info()} == {2}


def test_frozen_it_is_a_function_of_the_frames_alone():
    env = trained(make())
    rw.freeze(env)
    first = play(env, way(GOAL), terminates=True)[0]
    play(env, wander(5, 300), terminates=True)
    assert play(env, way(GOAL), terminates=True)[0].tolist() == first.tolist()
    assert rw.score(env, film(way(GOAL)), terminated=True) == pytest.approx(first)


def test_a_state_of_format_1_pays_what_it_paid(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "progress-state-v1.zip").extractall(
        tmp_path
    )
    env = make(film(way(PIT, 3)), size=8)  # All that it knows must come from the file.
    with pytest.warns(UserWarning, match="other demos"):
        rw.load(env, tmp_path)
    assert rw.terms(env)[0].schedule.steps == 20
    assert play(env, way(GOAL, 4))[0] == pytest.approx([0.446, 0.384, 0.635], abs=1e-3)
    assert np.isfinite(play(env, wander(0, 40))[0]).all()


def test_each_episode_can_choose_its_demos():
    env = make({"east": film(way(GOAL)), "north": film(way(PIT))}, goal_key="to")
    for to, end in {"east": GOAL, "north": PIT}.items():
        alone = play(make(film(way(end))), way(GOAL, 6))[0]
        assert play(env, way(GOAL, 6), to=to)[0].tolist() == alone.tolist()


@pytest.mark.parametrize("encoder", ["pixels", "dinov2"])
def test_an_encoder_plugs_in(encoder):
    values = play(trained(make(encoder=encoder, size=28, every=64)), way(GOAL))[0]
    assert values[:3].mean() + 0.3 < values[-3:].mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"demo": film([GOAL])}, "has one frame"),
        ({"demo": film([GOAL] * 9)}, "Nothing changes"),
        ({"demo": [picture(GOAL), picture(GOAL) + 1]}, "Nothing changes"),
        ({"demo": [film(way(GOAL, 2))] * 1001}, "up to 1000 demos"),
        ({"gamma": 1}, "gamma must be"),
        ({"on_termination": "sucess"}, "Did you mean 'success'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)


def test_clean_demos_and_their_own_state_get_no_warning():
    demos = [film(way(GOAL)), film(way(PIT))]
    with warnings.catch_warnings(action="error"):
        rw.sync(trained(make(demos)), make(demos[::-1]))


def test_a_state_for_another_size_is_refused(tmp_path):
    rw.save(make(size=8), tmp_path)
    with pytest.raises(ValueError, match="another size"):
        rw.load(make(), tmp_path)
