import gymnasium as gym
import numpy as np
import pytest
import torch
from dials import Dial, Level, video
from fakes import Counter, counted, episode

import rewardwrap as rw
from rewardwrap.rewards.forward_backward import losses
from rewardwrap.rewards.forward_backward.learner import Learner, Training

SMALL = {"batch": 4, "hidden": 8, "z_dim": 4}


def reward(**options):
    goal = {} if {"video", "image"} & set(options) else {"video": video(0, 3)}
    options = {"encoder": Dial(), "warmup": 3, "training": SMALL, **goal, **options}
    return rw.rewards.ForwardBackward(**options)


def blob(position):
    """An 8 x 8 picture of a point in the unit square."""
    rows, columns = (np.exp(-((np.linspace(0, 1, 8) - x) ** 2) / 0.05) for x in position)
    return np.uint8(255 * np.outer(rows, columns))[..., None].repeat(3, -1)


class PointMass(gym.Env):
    metadata, render_mode = {"render_modes": ["rgb_array"]}, "rgb_array"
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.random(2, np.float32)
        return self.position, {}

    def step(self, action):
        self.position = (self.position + 0.2 * action).clip(0, 1)
        return self.position, 0.0, False, False, {}

    def render(self):
        return blob(self.position)


def share_ranked_right(term, name, goal):
    """How often a step straight at the goal is paid more than a step straight away from it."""
    wins = []
    for start in np.random.default_rng(0).random((60, 2)):
        if (distance := np.linalg.norm(goal - start)) > 0.25:
            frames, towards = np.array([blob(start)] * 2), (goal - start) / distance
            paid = [
                rw.score(term, frames, actions=[sign * towards], options={"goal": name})[0]
                for sign in (1, -1)
            ]
            wins.append(paid[0] > paid[1])
    return np.mean(wins)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 4, 5))]
)
def test_ranks_actions_towards_a_goal_above_actions_away_from_it(seed):
    goals = {"a": np.array([0.85, 0.15]), "b": np.array([0.2, 0.8])}
    training = {"batch": 128, "hidden": 64, "z_dim": 8, "learning_rate": 1e-3, "seed": seed}
    term = reward(
        image={name: blob(goal) for name, goal in goals.items()},
        goal_key="goal",
        encoder={"model": torch.nn.Identity(), "size": 8},
        warmup=1500,
        updates_per_step=0.25,
        every=10,
        training={**training, "tau": 0.1},
    )
    env = rw.wrap(PointMass(), episode_length=20, reward=term)
    env.reset(seed=seed, options={"goal": "a"})
    env.action_space.seed(seed)
    while term.updates < 1500:
        if env.step(env.action_space.sample())[3]:
            env.reset(options={"goal": "a"})
    shares = [share_ranked_right(term, name, goal) for name, goal in goals.items()]
    assert np.mean(shares) > 0.85 and min(shares) > 0.7


def test_the_losses_by_hand():
    forward, backward = torch.tensor([[[1.0, 2], [3, 4]]] * 2), torch.tensor([[1.0, 0], [1, 1]])
    # M is [[1, 3], [3, 7]] for both heads, and the Gram matrix is [[1, 1], [1, 2]].
    target = torch.tensor([[9.0, 1], [2, 9]])
    assert losses.measure_loss(forward, backward, target) == 2 * (0.5 * (4 + 1) / 2 - 4)
    assert losses.orthonormality_loss(backward) == 1 - 2 * 1.5
    # With B = I the covariance is I / 2, so the rewards are (2, 2). Q is (1, 4).
    loss = losses.q_loss(forward, torch.eye(2), torch.eye(2), torch.tensor([1.0, 0]))
    assert loss.item() == pytest.approx(2 * (4 + 4) / 2, abs=1e-2)


@pytest.mark.parametrize("every", [1, 2, 8])
def test_steps_pair_each_action_with_the_frame_before_it_and_span_no_reset(every):
    term = reward(encoder=Level(), every=every, warmup=99)
    env = rw.wrap(Counter([3, 2], ["truncated", "terminated"]), reward=term)
    for length in (3, 2):
        env.reset()
        for step in range(1, length + 1):
            env.step(np.array([10.0 * step]))
    cut_off, ended = [[0, 10, 1, 20, 0], [1, 20, 2, 30, 0]], [[0, 10, 1, 20, 0], [1, 20, 2, 20, 1]]
    assert term.state()["steps"].tolist() == cut_off + ended


def test_a_background_that_all_frames_share_does_not_change_the_values():
    def values(background, contrast):
        learner = Learner(1, 1, Training(**SMALL), torch.device("cpu"), {})
        levels, actions = background + contrast * np.arange(5.0)[:, None], np.ones((4, 1))
        for _ in range(3):
            learner.update(np.hstack([levels[:-1], actions, levels[1:], actions, 0 * actions]))
        state = learner.state(weights_only=True)
        assert state["feature_mean"] == pytest.approx([background + 1.5 * contrast])
        assert state["feature_std"] == pytest.approx([1.25**0.5 * contrast])
        return learner.values(levels[:-1], actions, levels[-1:]).numpy()

    assert values(200, 0.25) == pytest.approx(values(0, 1), abs=1e-4)
    assert np.ptp(values(200, 0.25)) > 0.1


def test_nothing_follows_a_terminal_step():
    def loss(terminal, next_action):
        learner = Learner(1, 1, Training(**SMALL, q=0.1), torch.device("cpu"), {})
        return learner.update(np.array([[n, 1, n + 1, next_action, terminal] for n in range(4)]))

    assert loss(1, 0) == loss(1, 5)
    assert loss(0, 0)["measure"] != loss(0, 5)["measure"]
    assert loss(0, 0)["q"] != loss(0, 5)["q"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_pays_after_warm_up_and_then_stops_learning(mode):
    term, seed = reward(standardise={"mean": 5, "std": 1}), torch.get_rng_state()
    env = rw.wrap(Counter(10), reward=term)
    with mode():
        rewards, infos = episode(env)
    # Four whole steps are known at step 5, so the updates come at steps 5, 6 and 7.
    assert np.flatnonzero(rewards).tolist() == [7, 8, 9]
    assert [info["reward/forward_backward/ready"] for info in infos] == [0] * 7 + [1] * 3
    live = episode(env)[0]
    assert (term.updates, len(term.state()["steps"])) == (3, 0)
    offline = rw.score(env, counted(10), actions=env.unwrapped.actions[-10:])
    assert offline == pytest.approx(live, abs=1e-5)
    assert torch.equal(torch.get_rng_state(), seed)


def test_resumes_exactly_and_syncs_only_its_weights(tmp_path):
    def make(**options):
        term = reward(keep_learning=True, training={**SMALL, "capacity": 6})
        return rw.wrap(Counter(9), reward=term, **options)

    env, resumed, evaluation = make(), make(), make(training=False)
    rw.save(env, tmp_path), rw.load(resumed, tmp_path)
    episode(env)
    rw.save(env, tmp_path), rw.load(resumed, tmp_path)
    for _ in range(2):
        assert episode(resumed)[0] == episode(env)[0]
    rw.sync(env, evaluation)
    infos = episode(evaluation)[1]
    rw.freeze(env)
    assert [info["learned_reward"] for info in infos] == episode(env)[0]
    assert [term.updates for term in (*rw.terms(env), *rw.terms(evaluation))] == [21, 21]
    assert len(rw.terms(evaluation)[0].state()["steps"]) == 0
    for other in (reward(encoder=Level()), reward(training={**SMALL, "hidden": 4}), reward()):
        with pytest.raises((ValueError, RuntimeError), match="Nothing was changed"):
            rw.load(other, tmp_path)


def test_learns_from_a_trainers_frames_or_features_alike():
    frames, actions = video(0, 1, 2, 3), np.linspace(0, 1, 4)[:, None]
    ours, theirs = reward(updates_per_step=0), reward(updates_per_step=0)
    assert episode(rw.wrap(Counter(9), reward=ours))[0] == [0] * 9

    def train(term, states):
        return term.train(states[:-1], actions[:-1], states[1:], actions[1:], [False, False, True])

    history = [train(ours, frames.transpose(0, 3, 1, 2)) for _ in range(4)]
    assert history == [train(theirs, theirs.features(frames)) for _ in range(4)]
    assert [bool(metrics) for metrics in history] == [True, True, True, False]
    assert all(episode(rw.wrap(Counter(9), reward=ours))[0])
    with pytest.raises(ValueError, match="of one length"):
        reward().train(frames, actions[1:], frames, actions, [0] * 4)


@pytest.mark.parametrize(
    ("options", "level"),
    [({}, 19), ({"frame": 1}, 1), ({"frame": -3}, 17), ({"text": ["4", "6"]}, 17)],
)
def test_the_goal_frame_by_number_or_by_text_is_embedded_once(options, level):
    encoder, levels = Level(), [0, 1, *[2] * 15, 17, 18, 19]  # On the dial, 17 points as 5 does.
    term = reward(video=video(*levels), encoder=encoder, text_encoder=Dial(), **options)
    episode(rw.wrap(Counter(3), reward=term))
    assert encoder.calls == [[[0], [1]], [[level]], [[2]], [[3]]]


def test_discrete_actions_become_one_hot():
    term = reward(encoder=Level(), num_actions=3, warmup=99)
    episode(rw.wrap(Counter(2), reward=term), action=2)
    assert term.state()["steps"].tolist() == [[0, 0, 0, 1, 1, 0, 0, 1, 0]]
    for bad, message in [(term, "from 0 to 2"), (reward(), "num_actions=n")]:
        with pytest.raises(ValueError, match=message):
            episode(rw.wrap(Counter(2), reward=bad), action=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"video": None}, "needs one goal"),
        ({"frame": 2}, "only 2 frames"),
        ({"frame": 0, "text": "3"}, "at most one"),
        ({"text": "3", "text_encoder": Level()}, "reads no text"),
        ({"training": {"gamma": 1}}, "below 1"),
        ({"training": {"capacity": 10}}, "at least 1024"),
        ({"training": {"zdim": 1}}, "Did you mean 'z_dim'"),
        ({"updates_per_step": -1}, "above 0"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        reward(**options)
