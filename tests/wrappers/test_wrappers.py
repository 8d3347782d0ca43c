import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, episode
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TransformObservation
from stable_baselines3.common.preprocessing import is_image_space

import rewardwrap as rw
from rewardwrap.media.color import to_lab


def observing(space, function, length=5):
    return TransformObservation(Counter(length), lambda t: function(int(t[0])), space)


def test_repeat_stops_at_the_end_and_counts_simulator_steps():
    env = rw.wrap(Counter(10), action_repeat=4)
    for _ in range(2):
        rewards, infos = episode(env)
        assert rewards == [4, 4, 2]
        assert [info["sim_steps"] for info in infos] == [4, 4, 2]
    assert env.metadata["render_fps"] == 10
    assert Counter.metadata["render_fps"] == 40


def test_repeat_weights_by_discount_and_keeps_inner_infos():
    class Eventful(Counter):
        def step(self, action):
            *step, info = super().step(action)
            event = {"hit": True} if self.t == 1 else {}
            return *step, {**info, **event, "discount": [1, 0.5, 1][self.t - 1]}

    rewards, infos = episode(rw.ActionRepeat(Eventful(3), 3))
    assert rewards == [2.5]
    assert infos == [{"t": 3, "hit": True, "discount": 0.5, "sim_steps": 3}]


def test_scale_maps_and_clips_to_the_inner_box():
    env = rw.wrap(Counter(), action_scale=True)
    assert env.action_space == spaces.Box(-1, 1, (1,), np.float32)
    env.reset()
    for action in ([-1], [0.0], np.float32([0.5]), [7]):
        env.step(action)
    assert np.concatenate(env.unwrapped.actions).tolist() == [-2, 1, 2.5, 4]
    assert env.unwrapped.actions[0].dtype == np.float64


def test_scaled_corners_stay_inside_bounds_that_float32_cannot_hold():
    inner = Counter()
    inner.action_space = spaces.Box(-0.8, 1.1, (1,), np.float64)
    scaled = rw.ActionScale(inner)
    assert all(scaled.action([corner]) in inner.action_space for corner in (-1, 1))


def test_dtype_keeps_the_bounds():
    env = rw.ActionDtype(Counter())
    assert env.action_space == spaces.Box(-2, 4, (1,), np.float32)
    assert env.action([3]).dtype == np.float64


@pytest.mark.parametrize("space", [spaces.Discrete(2), spaces.Box(-np.inf, np.inf, (1,))])
def test_scale_refuses_what_it_cannot_scale(space):
    inner = Counter()
    inner.action_space = space
    with pytest.raises(ValueError, match="action_scale=False"):
        rw.wrap(inner, action_scale=True)


def test_stack_joins_pixels_on_channels_and_never_overwrites():
    env = rw.wrap(Counter(3), pixels=84, frame_stack=3)
    assert env.observation_space == spaces.Box(0, 255, (9, 84, 84), np.uint8)
    assert is_image_space(env.observation_space)
    for _ in range(2):
        seen = [env.reset()[0], *(env.step([0])[0] for _ in range(3))]
        assert [s[::3, 0, 0].tolist() for s in seen] == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]


def test_editing_an_observation_does_not_reach_later_ones():
    env = rw.wrap(Counter(), pixels=8, frame_stack=2, reward=rw.rewards.PerFrame(np.ravel, 9))
    env.reset()
    env.step([0])[0][:] = 99
    assert env.step([0])[0][::3, 0, 0].tolist() == [1, 2]


@pytest.mark.parametrize(("padding", "first"), [("first", [5, 5, 5]), ("zeros", [0, 0, 5])])
def test_stack_padding(padding, first):
    env = rw.FrameStack(observing(spaces.Box(5, 9, (1,)), lambda t: [t + 5]), 3, padding=padding)
    observation, _ = env.reset()
    assert observation[:, 0].tolist() == first
    assert observation in env.observation_space


def test_stack_handles_dicts_of_images_vectors_and_numbers():
    space = spaces.Dict(
        image=spaces.Box(0, 255, (6, 8, 3), np.uint8),
        grey=spaces.Box(0, 255, (6, 8), np.uint8),
        nested=spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Discrete(9)]),
    )

    def observe(t):
        image = np.full((6, 8, 3), [t, t + 10, t + 20], np.uint8)
        return {"image": image, "grey": image[..., 0], "nested": (np.float32([t, 9]), t)}

    env = rw.wrap(observing(space, observe), frame_stack=2)
    env.reset()
    observation = env.step([0])[0]
    assert observation in env.observation_space
    assert observation["image"][:, 5, 7].tolist() == [0, 10, 20, 1, 11, 21]
    assert observation["grey"].shape == (2, 6, 8)
    assert observation["nested"][0].tolist() == [[0, 9], [1, 9]]
    assert observation["nested"][1].tolist() == [0, 1]


def test_lab_matches_textbook_values():
    colours = np.uint8([[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 0, 255]])
    lab = to_lab(colours) * [50, 92.208, 101.1675] + [50, 6.025, -6.6895]
    expected = [[0, 0, 0], [100, 0, 0], [53.24, 80.09, 67.20], [32.30, 79.19, -107.86]]
    np.testing.assert_allclose(lab, expected, atol=0.02)


def test_lab_stacks_as_float32():
    env = rw.wrap(Counter(), pixels=8, lab=True, frame_stack=2)
    observation, _ = env.reset()
    assert observation in env.observation_space
    np.testing.assert_allclose(observation[:, 0, 0], [-1, -0.06534, 0.06612] * 2, atol=1e-4)
    with pytest.raises(ValueError, match="pixels=84"):
        rw.wrap(Counter(), lab=True)


@pytest.mark.parametrize("length", [2, 9])
def test_length_counts_agent_steps_and_survives_a_rebuild(length):
    inner = gym.make("Counter-v0", length=100, max_episode_steps=12)
    env = rw.wrap(inner, action_repeat=4, episode_length=length)
    for each in (env, env, gym.make(EnvSpec.from_json(env.spec.to_json()))):
        assert episode(each)[0] == [4] * length
    assert env.spec.max_episode_steps == length


def test_length_is_a_truncation_and_keeps_a_termination():
    for ending_at, flags in [(9, (False, True)), (1, (True, True))]:
        env = rw.wrap(Counter(ending_at, "terminated"), episode_length=1)
        env.reset()
        assert env.step([0])[2:4] == flags


def test_length_says_when_it_cannot_lengthen():
    with pytest.warns(UserWarning, match="cut it at step 3"):
        episode(rw.wrap(Counter(3), episode_length=5))


@pytest.mark.parametrize("frames_from", ["top", ["arm", "wrist"], lambda seen: seen["top"]])
def test_pixels_from_the_observation(frames_from):
    top, wrist = spaces.Box(0, 255, (1, 8, 8, 3), np.uint8), spaces.Box(0, 255, (1, 8, 8), np.uint8)

    def observe(t):
        images = [np.full(space.shape, t, np.uint8) for space in (top, wrist)]
        return {"top": images[0], "arm": {"wrist": images[1]}}

    inner = observing(spaces.Dict(top=top, arm=spaces.Dict(wrist=wrist)), observe)
    env = rw.wrap(inner, pixels=(4, 6), frames_from=frames_from)
    env.reset()
    np.testing.assert_array_equal(env.step([0])[0], np.ones((3, 4, 6)))
    assert env.unwrapped.rendered == []
    with pytest.raises(ValueError, match="'side', but the observation has"):
        rw.wrap(inner, pixels=4, frames_from="side")


def test_black_frames_are_reported():
    inner = Counter()
    inner.render = lambda: np.zeros((8, 8, 3), np.uint8)
    with pytest.warns(UserWarning, match="entirely black"):
        episode(rw.wrap(inner, pixels=8))


def test_seed_serves_the_first_reset_only():
    env, twin = rw.make("Pendulum-v1", seed=3), gym.make("Pendulum-v1")
    np.testing.assert_array_equal(env.reset()[0], twin.reset(seed=3)[0])
    np.testing.assert_array_equal(env.reset()[0], twin.reset()[0])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"action_repeat": 0}, ValueError, "action_repeat must be a whole number of at least 1"),
        ({"frame_stack": 2.5}, ValueError, "frame_stack must be a whole number"),
        ({"pixels": True}, ValueError, "pixels must be a whole number"),
        ({"pixels": (8, 8, 3)}, ValueError, r"\(height, width\)"),
        ({"pixels": 10**6}, ValueError, "at most 8192"),
        ({"training": "false"}, ValueError, "True or False"),
        ({"quality": "Fast"}, ValueError, "Did you mean 'fast'"),
        ({"pixels": 8, "camera": 1}, ValueError, "needs frames that MuJoCo renders"),
        ({"framestack": 2}, TypeError, "Did you mean 'frame_stack'"),
        ({"reward": "missing.mp4"}, FileNotFoundError, "missing.mp4"),
        ({"reward": {"type": "progres"}}, ValueError, "Did you mean 'progress'"),
        ({"reward": {"type": "progress", "demos": "a"}}, ValueError, "Did you mean 'demo'"),
        ({"reward": len}, TypeError, "PerFrame"),
        ({"reward": []}, ValueError, "reward=None"),
    ],
)
def test_bad_options_fail_when_wrapping(options, error, message):
    with pytest.raises(error, match=message):
        rw.wrap(Counter(), **options)


def test_an_env_that_cannot_render_fails_when_wrapping(demo):
    for options in ({"pixels": 84}, {"reward": demo}):
        with pytest.raises(ValueError, match='render_mode="rgb_array"'):
            rw.wrap(gym.make("Pendulum-v1"), **options)


def test_old_gym_envs_are_sent_to_shimmy():
    with pytest.raises(TypeError, match="shimmy"):
        rw.wrap(type("OldEnv", (), {"step": None, "reset": None})())


def test_a_probe_sees_the_resets_options():
    reward = {"type": "success", "predicate": lambda start, now: now["t"] == start["goal"]}
    env = rw.wrap(Counter(3), reward=reward)
    for goal, expected in [(1, [1, 0, 0]), (3, [0, 0, 1])]:
        env.reset(options={"goal": goal})
        assert [env.step([0])[1] for _ in range(3)] == expected
