import gymnasium as gym
import numpy as np
import pytest
from dm_control import manipulation, suite
from fakes import Counter, Seen, counters
from gymnasium.envs.registration import EnvSpec
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import rewardwrap as rw
from rewardwrap.context import TYPES, Camera, Change, Colors, Walk
from rewardwrap.integrations import drq
from rewardwrap.media.videos import write_video
from rewardwrap.rewards import PerFrame
from rewardwrap.simulators.renderers import ControlRenderer

SMALL = {"pixels": 32, "quality": "draft"}
CARTPOLE = "rewardwrap/cartpole-swingup-v0"


def film(env, seed=0, steps=2):
    """The frames of an episode's start, and the env's own rewards."""
    env.action_space.seed(0)
    first = env.reset(seed=seed)[0]
    later = [env.step(env.action_space.sample()) for _ in range(steps)]
    frames = np.stack([first, *(step[0] for step in later)]).transpose(0, 2, 3, 1)
    return frames, [step[4].get("env_reward", step[1]) for step in later]


def watcher(seen, **options):
    return PerFrame(lambda frames: [seen.append(frames[0]) or 0], **{"size": 32, **options})


def plain(*levels):
    return np.array(levels, np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)


class Brighter(Change):
    """Adds 100, and 10 more for each step that it drifts."""

    def reset(self, random, model):
        self.level = 100

    def step(self):
        self.level += 10

    def retouch(self, frame):
        frame += self.level
        return frame


@pytest.fixture(scope="module", params=["rewardwrap/reacher-easy-v0", "Hopper-v5"])
def original(request):
    with rw.make(request.param, **SMALL) as env:
        return request.param, [film(env, seed) for seed in (0, None)], state(env)


def state(env):
    data = getattr(env.unwrapped, "physics", env.unwrapped).data
    return np.append(data.qpos, data.qvel).tolist()


@pytest.mark.parametrize("kind", TYPES)
def test_only_the_picture_changes_and_rewards_see_the_original(original, kind):
    id, episodes, final = original
    seen, spec = [], {"type": kind, "strength": "hard", "drift": True}
    with rw.make(id, **SMALL, context=spec, reward=watcher(seen)) as env:
        for seed, (frames, rewards) in zip((0, None), episodes, strict=True):
            changed, paid = film(env, seed)
            assert paid == rewards
            assert np.abs(changed - frames.astype(float)).mean(axis=(1, 2, 3)).min() > 0.3
            np.testing.assert_array_equal(seen[-2:], frames[1:])
        assert state(env) == final
        env.get_wrapper_attr("show_context")(False)
        np.testing.assert_array_equal(film(env)[0], episodes[0][0])


@pytest.mark.parametrize("kind", TYPES)
def test_a_look_follows_the_seed_and_holds_unless_it_drifts(kind):
    def frames(drift):
        """Of a pendulum that hangs still, in three episodes."""
        inner = suite.load("pendulum", "swingup")
        inner.task.initialize_episode = lambda physics: physics.data.qpos.fill(np.pi)
        spec = {"type": kind, "strength": 0.6, "drift": drift}
        with rw.wrap(rw.FromDmEnv(inner), **SMALL, camera=-1, context=spec) as env:
            return [
                [env.reset(seed=seed)[0].tobytes(), *(env.step([0])[0].tobytes() for _ in range(3))]
                for seed in (0, None, 0)
            ]

    first, second, again = frames(drift=False)
    assert len(set(first)) == len(set(second)) == 1
    assert first == again != second
    moving, _, again = frames(drift=True)
    assert moving == again
    assert first[0] == moving[0] != moving[-1]


@pytest.mark.parametrize(("sees", "renders"), [(True, 1), (False, 2)])
def test_a_step_renders_once_and_once_more_for_the_original(sees, renders, monkeypatch):
    calls, render, seen = [], ControlRenderer.render, []
    monkeypatch.setattr(
        ControlRenderer, "render", lambda renderer: calls.append(1) or render(renderer)
    )
    rewards = [watcher(seen, name=name, sees_context=sees) for name in "ab"]
    with rw.make(CARTPOLE, **SMALL, context=["hard", "clutter"], reward=rewards) as env:
        frames, _ = film(env, steps=3)
    assert len(calls) == 1 + 3 * renders
    assert np.array_equal(seen[::2], frames[1:]) == sees


def test_composer_tasks_change_in_every_episode():
    seen = []
    options = {**SMALL, "camera": "front_close", "reward": watcher(seen), "episode_length": 1}
    inner = rw.FromDmEnv(manipulation.load("reach_site_vision"))
    with rw.wrap(inner, context=list(TYPES), **options) as env:
        for seed in range(2):
            assert np.abs(film(env, seed, 1)[0][1] - seen[-1].astype(float)).mean() > 10


def test_drqs_manipulation_tasks_render_anew_for_a_context(monkeypatch):
    monkeypatch.setattr(drq, "wrap", lambda env, *_, **options: options)
    monkeypatch.setattr(manipulation, "load", lambda *_, **__: None)
    assert drq.make("reach_site", context="floor") == {"camera": "front_close", "context": "floor"}


def test_colors_equal_those_of_a_model_with_tinted_materials():
    with rw.make("rewardwrap/walker-walk-v0", **SMALL, context="colors") as env:
        frame = env.reset(seed=0)[0].transpose(1, 2, 0)
        physics, (change,) = env.unwrapped.physics, env.get_wrapper_attr("look").changes
        tints = change.tints.value[: physics.model.nmat]
        assert 0.15 < np.abs(tints).max() <= 0.2
        physics.model.mat_rgba[:, :3] += tints
        env.get_wrapper_attr("show_context")(False)
        tinted = env.get_wrapper_attr("frame")(env.get_wrapper_attr("_view"))
        np.testing.assert_array_equal(frame, tinted)


def test_the_camera_stays_in_range_above_the_floor_and_aimed():
    poses = []

    class Noting(Change):
        def stage(self, stage):
            left, right = stage.scene.camera
            poses.append([(left.pos + right.pos) / 2 - [0, 0, 1], left.forward.copy()])

    context = [{"type": "camera", "strength": "hard"}, Noting()]
    with rw.make(CARTPOLE, pixels=8, quality="draft", context=context) as env:
        for seed in range(60):  # Its own camera is level, 4 m from (0, 0, 1).
            env.reset(seed=seed)
    offsets, forwards = np.array(poses).transpose(1, 0, 2)
    distances = np.linalg.norm(offsets, axis=1)
    np.testing.assert_allclose(offsets / distances[:, None], -forwards, atol=1e-5)
    azimuths = np.degrees(np.arctan2(offsets[:, 0], -offsets[:, 1]))
    elevations = np.degrees(np.arcsin(offsets[:, 2] / distances))
    for values, low, high in [(distances, 3.4, 5.8), (azimuths, -27, 27), (elevations, 0, 27)]:
        margin = (high - low) / 8
        assert low <= values.min() < low + margin < high - margin < values.max() <= high


@pytest.mark.parametrize("id", [CARTPOLE, "InvertedPendulum-v5"])
@pytest.mark.parametrize("quality", ["fast", "draft"])
def test_a_video_plays_back_and_forth_behind_the_scene(id, quality):
    spec = {"type": "background", "videos": plain(10, 20, 30), "drift": True}
    with rw.make(id, pixels=48, quality=quality, context=spec) as env:
        frames = film(env, steps=4)[0]
        assert env.render()[0, 0].tolist() == frames[-1, 0, 0].tolist()
    assert "".join(str(level // 10) for level in frames[:, 0, 0, 0]) in "12321232"
    assert frames.max(axis=(1, 2, 3)).min() > 80  # The cart.


def test_see_through_things_still_show_against_a_background():
    spec = {"type": "background", "images": plain(100)[0]}
    with rw.make(CARTPOLE, pixels=64, quality="draft", context=spec) as env:
        env.unwrapped.physics.named.model.geom_rgba["pole_1"] = [1, 0, 0, 0.5]
        frame = film(env, steps=0)[0][0, 36:45].astype(int)
    red = frame[frame[..., 0] > frame[..., 2] + 20]
    assert len(red) > 5
    assert np.median(red[:, 1]) == pytest.approx(50, abs=25)


@pytest.mark.parametrize(("strength", "count"), [("easy", 4), ("medium", 8), ("hard", 10)])
def test_presets_draw_from_more_and_more_of_the_users_files(strength, count, tmp_path):
    write_video(tmp_path / "clip.mp4", plain(200, 200))
    for index, image in enumerate(plain(*range(10, 100, 10))):
        Image.fromarray(image).save(tmp_path / f"{'abcdefghi'[index]}.png")
    spec = {"type": "background", "strength": strength, "videos": tmp_path / "clip.mp4"}
    with rw.make(CARTPOLE, **SMALL, context={**spec, "images": tmp_path}) as env:
        levels = {round(int(env.reset(seed=seed)[0][0, 0, 0]), -1) for seed in range(50)}
    assert levels == {200, *range(10, 10 * count, 10)}


def test_drift_is_per_agent_step_and_other_envs_render_once():
    seen = []
    options = {"pixels": 8, "action_repeat": 2, "reward": watcher(seen, size=8)}
    env = rw.wrap(Counter(4), context=Brighter(drift=True), **options)
    for _ in range(2):
        assert film(env)[0][:, 0, 0, 0].tolist() == [100, 112, 124]
    assert [frame[0, 0, 0] for frame in seen] == [2, 4] * 2
    assert env.unwrapped.rendered == [0, 2, 4] * 2
    assert env.render()[0, 0, 0] == 124


def test_each_env_of_a_vector_env_has_its_own_copy():
    inner = gym.vector.SyncVectorEnv(counters([1, 9], wrapper=Seen))
    envs = rw.wrap(inner, frames_from="image", pixels=8, context=Brighter(drift=True))
    envs.reset()
    levels = [envs.step(np.zeros((2, 1)))[0][:, 0, 0, 0].tolist() for _ in range(3)]
    assert levels == [[111, 111], [100, 122], [111, 133]]


@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_image_colours_stay_within_the_strength(seed, strength):
    random, colors = np.random.default_rng(seed), Colors(strength=strength)
    frame = random.integers(256, size=(6, 9, 3), dtype=np.uint8)
    colors.reset(random, None)
    assert 0 < np.abs(colors.retouch(frame) - frame.astype(int)).max() <= 255 * strength + 1


@pytest.mark.parametrize(
    ("orbit", "roll", "expected"),
    [([0, 0, 1], 0, (2, 6)), ([1, 0, 1], 0, (2, 4)), ([0, 0, 1], np.pi, (5, 1))],
)
def test_the_image_camera_shifts_and_turns(orbit, roll, expected):
    camera, frame = Camera(), plain(7)[0]
    camera.reset(np.random.default_rng(0), None)
    camera.orbit.value, camera.roll.value, frame[2, 6] = orbit, [roll], 255
    moved = camera.retouch(frame)[..., 0]
    assert np.unravel_index(moved.argmax(), (8, 8)) == expected
    assert np.median(moved[:, -1]) == 7


@given(st.integers(0, 10**6))
def test_a_walk_keeps_to_its_bounds_and_its_speed(seed):
    walk = Walk(np.random.default_rng(seed), [0, 2], [1, 3], kick=0.1, top_speed=0.2)
    path = np.array([walk.step() or walk.value for _ in range(40)])
    assert ((path >= [0, 2]) & (path <= [1, 3])).all()
    assert 0.05 < np.linalg.norm(np.diff(path, axis=0), axis=1).max() <= 0.2 + 1e-9


def test_it_rebuilds_from_json_and_strength_0_changes_nothing():
    env = rw.make("Pendulum-v1", pixels=32, context=("colors", {"type": "camera", "drift": True}))
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(film(rebuilt)[0], film(env)[0])
    off = rw.make("Pendulum-v1", pixels=32, context={"type": "camera", "strength": 0})
    np.testing.assert_array_equal(film(off)[0], film(rw.make("Pendulum-v1", pixels=32))[0])
    assert not np.array_equal(film(off)[0], film(env)[0])


@pytest.mark.parametrize(
    ("id", "context", "message"),
    [
        ("Counter-v0", "colours", "Did you mean 'colors'"),
        ("Counter-v0", {"type": "colors", "dynamic": True}, "Unknown colors option"),
        ("Counter-v0", {"type": "colors", "strength": 2}, "from 0 to 1"),
        ("Counter-v0", Colors, "a name, a spec"),
        ("Counter-v0", "background", "not rendered by MuJoCo"),
        ("Counter-v0", {"type": "easy", "videos": "nowhere"}, "no file or folder"),
        ("InvertedPendulum-v5", "clutter", "needs a floor"),
    ],
)
def test_mistakes_are_refused_when_wrapping(id, context, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        rw.make(id, pixels=8, context=context)


def test_a_context_that_would_miss_or_leak_is_refused():
    with pytest.raises(ValueError, match="Add pixels="):
        rw.wrap(Seen(Counter()), context="colors")
    with pytest.raises(ValueError, match="has a context already"):
        rw.wrap(rw.wrap(Counter(), context="colors"), pixels=8)
    with pytest.raises(ValueError, match="in one call"):
        rw.wrap(rw.wrap(Counter(), reward=watcher([])), context="colors")
