"""A reward distilled into the state, on a dot whose place is its state."""

import copy
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from dials import Dial, video
from fake_simulators import IsaacLab, shown
from fakes import Counter, DmCounter, Seen, counted, episode
from scenes import March, marching, spec_for, wandering
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv

import rewardwrap as rw
from rewardwrap.integrations.sb3 import RewardCallback
from rewardwrap.media.images import resize
from rewardwrap.rewards import Distilled, PerClip, PerFrame, Reward
from rewardwrap.rewards.distill import learner, student
from rewardwrap.rewards.distill.budget import Budget
from rewardwrap.rewards.distill.student import Metric, fit_student

FIXTURE = Path(__file__).parents[1] / "fixtures" / "distilled-state-v1"


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    monkeypatch.setattr(student, "_MOST_UPDATES", 40)


class Slider(gym.Env):
    """The action is the new place, from 0 to 1. A dot shows it, and so does the first pixel.

    The second pixel shows a goal that is not in the observation.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode, action_space = "rgb_array", gym.spaces.Box(0, 1, (1,))
    observation_space = gym.spaces.Dict(place=action_space, noise=action_space)

    def __init__(self, length=20, ends_at=()):
        self.length, self.ends_at, self.renders = length, ends_at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.place, self.goal = 0, 0.3, self.np_random.integers(256)
        return self.observe(), {}

    def step(self, action):
        self.t, self.place = self.t + 1, float(action[0])
        return self.observe(), 0.0, self.place in self.ends_at, self.t == self.length, {}

    def observe(self):
        return {"place": np.float32([self.place]), "noise": self.np_random.random(1, np.float32)}

    def render(self):
        self.renders += 1
        frame = picture(self.place)
        frame[0, 0], frame[0, 1] = round(self.place * 255), self.goal
        return frame


def picture(place):
    rows, columns = (np.mgrid[:16, :16] + 0.5) / 16
    dot = (0.15 - np.hypot(rows - 0.5, columns - 0.15 - 0.7 * place)) * 16
    return (40 + dot.clip(0, 1)[..., None] * [200, 120, 0]).astype(np.uint8)


def place(frames):
    return frames[..., 0, 0, 0] / 255


def run(env, steps, seed=0):
    """Jumps to random places. Returns them, the rewards and the last info."""
    places, rewards = np.random.default_rng(seed).random(steps), []
    env.reset(seed=seed)
    for each in places:
        _, reward, terminated, truncated, last = env.step(np.float32([each]))
        rewards.append(reward)
        if terminated or truncated:
            env.reset()
    return places, np.array(rewards), last


def made(share=0.1, fn=place, **options):
    return rw.wrap(Slider(), reward=Distilled(PerFrame(fn, name="r"), share), **options)


def progress(**options):
    demo = np.stack([picture(each) for each in np.linspace(0.3, 1, 12)])
    return {"type": "progress", "demo": demo, "size": 16, "distill": 0.2, **options}


def test_the_regression_by_hand():
    """Two labels that are 1 apart have the weights -w and w, with w = 0.5 / (1.02 - 1 / e)."""
    metric = Metric(torch.zeros(1), torch.ones(1), torch.eye(1))
    fitted = fit_student(metric, torch.tensor([[0.0], [1]]), torch.tensor([0.0, 1]))
    values, distances = fitted(torch.tensor([[0.5], [1], [3]]))
    assert values.tolist() == pytest.approx([0.5, 0.98467, 0.56559], abs=1e-4)
    assert distances.tolist() == pytest.approx([0.5, 0, 2])


def test_an_agent_that_holds_almost_still_can_be_fitted():
    random = torch.Generator().manual_seed(0)
    inputs = 4 + 1e-5 * torch.randn(1000, 24, generator=random)
    scores = 0.9 + 0.01 * torch.randn(1000, generator=random)
    fitted = fit_student(Metric(torch.zeros(24), torch.ones(24), torch.eye(24)), inputs, scores)
    assert fitted(inputs[:50])[0].tolist() == pytest.approx([0.9] * 50, abs=0.003)


def test_it_renders_its_share_and_pays_every_step():
    env = made()
    places, rewards, info = run(env, 2500)
    assert 0.09 * 2500 < env.unwrapped.renders <= 0.1 * 2500
    assert info["reward/r/rendered"] == env.unwrapped.renders / 2500
    assert rewards[0] == pytest.approx(places[0], abs=1 / 255)
    assert np.abs(rewards - places)[500:].mean() < 0.02
    assert 0.97 < info["reward/r/agreement"] < 1


@pytest.mark.parametrize("envs", [1, 16, 4096])
@pytest.mark.parametrize("cause", [0, 1], ids=["doubt", "promise"])
def test_labels_go_to_doubt_and_promise_within_the_share(envs, cause):
    budget, random, chosen = Budget(0.05, 1, 0), np.random.default_rng(0), np.zeros(2)
    for _ in range(max(60, 6000 // envs)):
        signs, is_high = np.ones((2, envs)), random.random(envs) < 0.2
        signs[cause], budget.items = np.where(is_high, 20, 1), budget.items + envs
        picks = budget.choose(budget.interest(*signs))
        budget.drawn += picks.sum()
        chosen += (picks & is_high).sum() / 0.2, (picks & ~is_high).sum() / 0.8
    assert 0.045 < budget.drawn / budget.items <= 0.05
    assert chosen[0] > 2.5 * chosen[1]  # (0.6 + 0.4 * 20 / 4.8) / (0.6 + 0.4 / 4.8) is 3.3.


def test_an_agent_that_settles_where_the_student_is_wrong_is_soon_paid_the_truth():
    env = made(fn=lambda frames: place(frames) * (place(frames) < 0.9))
    env.reset(seed=0)
    env.unwrapped.length = 0
    for each in np.random.default_rng(0).random(1000) * 0.8:
        env.step(np.float32([each]))
    rewards = [env.step(np.float32([0.95]))[1] for _ in range(300)]
    assert rewards[0] > 0.5
    assert np.mean(rewards[-100:]) < 0.05


@pytest.mark.parametrize("window", [None, 8])
def test_a_clip_teacher_is_given_whole_clips_and_paid_on_its_own_steps(window):
    def rise(clips):
        return place(clips[:, -1]) - place(clips[:, 0])

    teacher = PerClip(rise, every=4, frames=2, window=window)
    env, plain = rw.wrap(Slider(), reward=Distilled(teacher, 0.3)), Slider()
    paid, true = (
        run(env, 3000)[1],
        run(rw.wrap(plain, reward=PerClip(rise, 4, 2, window=window)), 3000)[1],
    )
    assert not paid.reshape(-1, 4)[:, :3].any()
    assert np.abs(paid - true)[-1000:][3::4].mean() < 0.1 * true[3::4].std() + 0.03
    # The budget holds back about 8 requests, of at most 3 clips of 2 frames.
    assert 0 <= 0.3 * plain.renders - env.unwrapped.renders < 2 * 8 * 3 * 2


@pytest.mark.parametrize("pay", ["change", "end"])
def test_the_teachers_options_apply_to_the_student(pay):
    spec = {"type": "similarity", "encoder": Dial(), "image": video(4)[0], "pay": pay, "weight": 2}
    spec |= {"standardise": {"mean": 1, "std": 2}, "name": "near"}
    env = rw.wrap(Counter(5), reward={**spec, "distill": 0.5})
    paid = [episode(env)[0] for _ in range(10)][-1]
    # The reset is never drawn, so the first change is from a state that has no label.
    assert paid[1:] == pytest.approx(rw.score(spec, counted(5))[1:], abs=0.1)
    assert rw.score(env, counted(5)) == pytest.approx(rw.score(spec, counted(5)))


def test_the_student_sees_the_state_beneath_pixels_and_the_actions():
    teacher = PerFrame(lambda f, a: place(f) + a[:, 0], inputs=("frames", "actions"))
    env = rw.wrap(Seen(Counter(5)), reward=Distilled(teacher, 0.5), pixels=8, frame_stack=2)
    for action in [0, 2] * 8:
        paid = episode(env, action=np.array([action], float))[0]
    assert paid == pytest.approx(2 + np.arange(1, 6) / 255, abs=0.05)


def test_dm_env_and_a_batched_simulator():
    env = rw.wrap(DmCounter(5), reward=Distilled(PerFrame(place), 0.5), frames_from="image")
    paid = [env.step(np.zeros(1)).reward for _ in range(60)]
    assert np.array(paid[-5:]) * 255 == pytest.approx([1, 2, 3, 4, 5], abs=0.1)
    inner = IsaacLab([3, 4, 5, 6] * 16, compute_final_obs=True)
    envs = rw.wrap(inner, reward=Distilled(shown(), 0.2), frames_from="camera")
    envs.reset()
    with torch.inference_mode(), torch.autocast("cpu"):
        for _ in range(40):
            state, rewards, _, truncated, info = envs.step(torch.zeros(64, 1))
    errors = (rewards - state["policy"][:, 0])[~truncated].abs()
    assert errors.median() < 1
    assert 0.15 < info["reward/per_frame/rendered"][0] < 0.23


def test_a_trainer_with_a_callback_an_evaluation_env_and_a_watcher(tmp_path):
    envs = rw.wrap(DummyVecEnv([Slider] * 2), reward=progress(), lag=1, watch=tmp_path / "run")
    agent = SAC("MultiInputPolicy", envs, learning_starts=99, buffer_size=99, gamma=0.995)
    agent.learn(60, RewardCallback())
    (reward,) = rw.state.terms(envs)
    assert reward.teacher.gamma == 0.995
    assert agent.replay_buffer.rewards[:30].min() > 0.049
    shared = rw.wrap(Slider(), reward=reward, training=False)
    assert run(shared, 20)[2]["learned_return"] > 0.98
    assert shared.unwrapped.renders == 0
    envs.close()


class Drifting(Reward):
    """Pays the place, and the opposite once it has learned from 150 frames."""

    seen = 0

    def score_batch(self, batch, learn):
        self.seen += learn * len(batch.steps)
        return place(batch.frames) * (1 if self.seen < 150 else -1)

    def state(self, weights_only=False):
        return {"seen": np.array(self.seen)}


def test_a_teacher_that_learns_relabels_with_no_new_render():
    env = rw.wrap(Slider(), reward=Distilled(Drifting(), 0.2))
    places, rewards, _ = run(env, 900)
    assert env.unwrapped.renders < 200
    assert rewards[300:400] == pytest.approx(places[300:400], abs=0.06)
    assert rewards[-100:] == pytest.approx(-places[-100:], abs=0.06)


def test_progress_keeps_labels_as_the_teacher_would_score_them_now(monkeypatch):
    monkeypatch.setattr(learner, "_FADING", 1e-9)
    env = rw.wrap(Slider(), reward=progress())
    run(env, 600)
    (reward,) = rw.state.terms(env)
    state = reward.state()
    own = reward.teacher.pixels.learners[""]
    values = [0.05 + 0.95 * own.model.value(row) for row in state["labels/kept"]]
    assert state["labels/scores"] == pytest.approx(values, abs=2e-3)
    # It has been shown as many frames as there were steps, up to the last round.
    assert 450 < state["teacher//counts"][0] == state["counts"][3]


class Bored(Drifting):
    """Pays for a frame once, and 0 when asked again. The first score is the place, or noise."""

    def __init__(self, is_noise):
        super().__init__()
        self.is_noise, self.random = is_noise, np.random.default_rng(0)

    def score_batch(self, batch, learn):
        return learn * (
            self.random.random(len(batch.steps)) if self.is_noise else place(batch.frames)
        )


@pytest.mark.parametrize("is_noise", [False, True])
def test_a_bonus_for_new_frames_survives_relabelling_only_if_the_state_predicts_it(is_noise):
    places, rewards, _ = run(rw.wrap(Slider(), reward=Distilled(Bored(is_noise), 0.5)), 300)
    if is_noise:
        assert rewards[-100:].mean() < 0.05
    else:
        assert rewards[-100:].mean() > 0.15
        assert np.corrcoef(places[-100:], rewards[-100:])[0, 1] > 0.7


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("viper", {}),
        ("viper", {"score": "entropy"}),
        ("diffusion", {"noise": False}),
        ("genrl", {}),
    ],
)
def test_a_fitted_reward_labels_as_it_pays_and_is_distilled(kind, options):
    spec = spec_for(kind, standardise=False, **options)
    (reward,) = rw.state.terms(rw.wrap(March(), reward=spec))
    frames, span = wandering(20, seed=0), reward.span
    frames = np.stack([resize(frame, reward.view.size) for frame in frames])
    clips = np.stack([frames[end + 1 - span : end + 1] for end in (19, 20)])
    labels = reward.score_last(clips, np.array([19, 20]))
    assert labels.tolist() == pytest.approx(rw.score(spec, frames)[-2:], rel=1e-4)

    env = rw.wrap(March(30), reward=spec | {"distill": 0.5})
    paid, true = [episode(env)[0] for _ in range(12)][-1], rw.score(spec, marching(30))
    assert np.abs(paid - true)[span:].mean() < 0.2 * true[span:].std()


def test_a_success_is_paid_in_full_and_is_recalled_when_frozen():
    def ending(end):
        env.reset()
        steps = [env.step(np.array([each])) for each in np.linspace(0.3, end, 8)[1:]]
        return steps[-1][1]

    env = rw.wrap(Slider(ends_at=(0, 1)), reward=progress(gamma=0.9))
    for frozen in (False, False, False, True):
        rw.freeze(env, frozen=frozen)
        renders = env.unwrapped.renders
        assert ending(1) == pytest.approx(10)
        assert 0 < ending(0) <= 1
    assert env.unwrapped.renders == renders


def test_with_lag_the_teacher_works_in_the_background_and_timing_changes_nothing():
    def paid(delay):
        def slow(frames):
            threads.append(threading.current_thread())
            threading.Event().wait(delay)
            return place(frames)

        env = made(fn=slow, lag=2)
        assert not env.engine.pays_late
        return run(env, 400)

    threads = []
    (places, rewards, _), slowly = paid(0), paid(0.02)
    assert rewards.tolist() == slowly[1].tolist()
    assert rewards[-100:] == pytest.approx(places[-100:], abs=0.1)
    assert threads.count(threading.main_thread()) == 2 < len(threads)


def test_steps_go_on_while_the_teacher_is_busy_and_its_error_is_raised():
    def stuck(frames):
        if threading.current_thread() is not threading.main_thread():
            assert released.wait(20)
            raise ZeroDivisionError
        return place(frames)

    released, env = threading.Event(), made(fn=stuck, lag=4)
    run(env, 4)
    released.set()
    with pytest.raises(ZeroDivisionError):
        run(env, 200)


def test_the_same_seed_gives_the_same_run_and_leaves_the_agents_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, second = (run(made(), 200)[1].tolist() for _ in range(2))
    other = rw.wrap(Slider(), reward=Distilled(PerFrame(place), 0.1, seed=1))
    assert first == second != run(other, 200)[1].tolist()
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])


def test_save_load_sync_copy_and_freeze(tmp_path):
    env = rw.wrap(Slider(), reward=progress(), lag=1)
    run(env, 150)
    rw.save(env, tmp_path)
    loaded, synced = (rw.wrap(Slider(), reward=progress(), training=on) for on in (True, False))
    rw.load(loaded, tmp_path)
    rw.sync(env, synced)
    theirs, ours = (rw.state.terms(each)[0].state() for each in (env, loaded))
    np.testing.assert_equal(theirs, ours)
    twin, expected = copy.deepcopy(env), None
    for each in (env, loaded, twin, synced):
        rw.freeze(each)
        each.unwrapped.renders = 0
        score = run(each, 20, seed=1)[2]["learned_return"]
        assert (score, each.unwrapped.renders) == (expected := expected or score, 0)
    rw.freeze(loaded, frozen=False)
    run(loaded, 200)
    assert len(rw.state.terms(loaded)[0].state()["labels/kept"]) > len(ours["labels/kept"])


def test_state_version_1():
    """Saved after `run(made(), 100)`."""
    env = made()
    rw.load(env, FIXTURE)
    rw.freeze(env)
    assert run(env, 3, seed=1)[1] == pytest.approx([0.51199, 0.93731, 0.14508], abs=1e-4)
    rw.freeze(env, frozen=False)
    places, rewards, _ = run(env, 300, seed=2)
    assert rewards[-50:] == pytest.approx(places[-50:], abs=0.06)


def test_a_state_that_does_not_fit_is_refused():
    other = rw.wrap(Counter(), reward=Distilled(PerClip(place, name="r"), 0.1))
    with pytest.raises(ValueError, match="distilled from 'per_frame'"):
        rw.load(other, FIXTURE)
    other = rw.wrap(Counter(), reward=Distilled(PerFrame(place, name="r"), 0.1))
    rw.load(other, FIXTURE)
    with pytest.raises(ValueError, match="learned from 2 numbers"):
        episode(other)


def test_a_student_that_has_learned_nothing_says_so():
    with pytest.warns(UserWarning, match="learned nothing"):
        run(made(training=False), 1)
    rw.freeze(env := made())
    with pytest.raises(ValueError, match="cannot pay while frozen"):
        run(env, 1)


def test_the_labels_are_bounded_and_a_rare_state_stays(monkeypatch):
    monkeypatch.setattr(learner, "CAPACITY", 40)
    env = made(0.9)
    env.reset(seed=0)
    env.unwrapped.length = 0
    for each in [1, *np.random.default_rng(0).random(300) / 10]:
        env.step(np.float32([each]))
    scores = rw.state.terms(env)[0].state()["labels/scores"]
    assert (len(scores), scores.max()) == (40, 1)


@pytest.mark.parametrize("kind", ["hidden goal", "constant", "rare"])
def test_it_stops_only_if_the_state_cannot_explain_the_scores(kind, monkeypatch):
    monkeypatch.setattr(learner, "CAPACITY", 200)
    fn = {
        "hidden goal": lambda frames: -np.abs(place(frames) - frames[:, 0, 1, 0] / 255),
        "constant": lambda frames: np.full(len(frames), 0.3),
        "rare": lambda frames: place(frames) > 0.995,
    }[kind]
    env = made(0.9, fn)
    if kind == "hidden goal":
        with pytest.raises(ValueError, match="shows only in the picture"):
            run(env, 5000)
    else:
        run(env, 2600)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "tracking", "demo": video(0, 1, 2), "encoder": Dial()}, "remembers earlier"),
        ({"type": "robometer", "url": "http://localhost:1", "text": "a"}, "whole episode"),
        (spec_for("genrl", align="initial"), "remembers earlier"),
        ({"type": "success", "key": "t"}, "needs no frames"),
        ({"type": "similarity", "encoder": Dial(), "text": "{t}", "goal_key": "t"}, "its goal"),
        (progress(route="poses"), "pays from poses"),
        *[(progress(distill=share), "between 0 and 1") for share in (0, 1, 10, True)],
        (progress(distill="0.1"), "finite number"),
        (progress(distill={"shares": 0.1}), "Did you mean 'share'"),
    ],
)
def test_what_cannot_be_distilled_is_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        rw.wrap(Slider(), reward={"distill": 0.1, **spec})


def test_an_env_with_no_state_is_refused_when_wrapping():
    env = gym.wrappers.AddRenderObservation(Counter())
    for wrapped in (env, gym.vector.SyncVectorEnv([lambda: env])):
        with pytest.raises(ValueError, match="no numbers besides pictures"):
            rw.wrap(wrapped, reward=Distilled(PerFrame(place), 0.1))
