import copy
import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, Goal, Remote, Seen, counters, episode
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO, SAC

import rewardwrap as rw
from rewardwrap.integrations import drq
from rewardwrap.integrations.sb3 import make_vec_env
from rewardwrap.priors import Flow, network
from rewardwrap.priors.conditions import Layout
from rewardwrap.rewards import PerFrame
from rewardwrap.training.models import save_model
from rewardwrap.vector.gymnasium import Gymnasium

pytestmark = pytest.mark.filterwarnings("ignore:This prior's actions run")  # They have no bounds.

PAST = {"history": 1, "starts": [[1.0]]}
STATE = {"state": {"": 1}}
LATENTS = ["quantile", "bounded", "gaussian", "scaled", "unbounded"]


@pytest.fixture
def adder(tmp_path):
    """Saves a flow whose actions are the normal's numbers plus half of its condition's sum."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def save(latent="unbounded", observe=False, **fields):
        layout, sizes = (
            Layout(**{"low": [0], "high": [1], **fields}),
            {"transforms": 2, "hidden": 1},
        )
        flow = network.Network(layout, **sizes).requires_grad_(False)
        for layer in flow.flow.transform.transforms[: layout.chunk] if layout.width else ():
            for linear in list(layer.hyper)[::2]:
                linear.weight[:], linear.bias[:] = 1, 0
            layer.hyper[0].weight[:, : layout.chunk - 1] = 0
            layer.hyper[-1].weight[:] = torch.tensor([[-0.5], [0]])
        header = {"layout": dataclasses.asdict(layout), "network": sizes}
        folder = save_model(next(folders), "prior", flow.state_dict(), header)
        return {"type": "flow", "model": str(folder), "latent": latent, "observe": observe}

    return save


def ran(env):
    return np.ravel(env.unwrapped.actions).tolist()


@pytest.mark.parametrize(
    ("latent", "bound", "actions"),
    [
        ("quantile", 1, [-1.644854, 0, 0.597760, 1.644854]),
        ("bounded", 1, [-1, 0, 0.5, 1]),
        ("gaussian", 1, [-1, 0, 0.5, 1]),
        ("scaled", 3, [-2, 0, 0.5, 3]),
        ("unbounded", np.inf, [-2, 0, 0.5, 4]),
    ],
)
def test_the_latent_spaces(adder, latent, bound, actions):
    env = rw.wrap(Counter(), action_prior={**adder(latent), "margin": 0.05})
    assert env.action_space == spaces.Box(-bound, bound, (1,), np.float32)
    env.reset()
    infos = [env.step([z])[4] for z in (-9, 0, 0.5, 9)]
    assert ran(env) == pytest.approx(actions, abs=1e-5)
    assert [info.pop("executed_action")[0] for info in infos] == ran(env)
    assert infos[0] == {"t": 1}


@pytest.mark.parametrize(
    ("latent", "share"), [("gaussian", 0.317), ("scaled", 0.003), ("bounded", 0)]
)
def test_gaussian_spaces_sample_a_clipped_normal(adder, latent, share):
    envs = rw.make_vec(Counter, 2, action_prior=adder(latent))
    for space in (envs.action_space, envs.single_action_space):
        space.seed(0)
        samples = np.abs([space.sample() for _ in range(3000)])
        assert np.mean(samples == space.high) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (PAST, [1.5, 1.75, 1.875]),
        (STATE, [1, 1.5, 2]),
        ({**PAST, **STATE}, [1.5, 2.25, 3.125]),
        ({"history": 2, "starts": [[0, 2]]}, [2, 3, 3.5]),
        ({"history": 1, "starts": [[9]]}, [3, 2.5, 2.25]),  # The start is clipped to 4.
        ({**PAST, "chunk": 2}, [1.5, 1.5, 1.75]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"pixels": 8, "frame_stack": 2}])
def test_conditions_start_anew_and_come_from_beneath_the_pixels(adder, fields, expected, options):
    env = rw.wrap(Counter(3), action_prior=adder(**fields), **options)
    for _ in range(2):
        episode(env, action=np.ones(env.action_space.shape))
    assert ran(env) == pytest.approx(expected * 2, abs=1e-5)


def test_the_past_is_the_clipped_action_and_can_be_observed(adder):
    env = rw.wrap(Counter(), action_prior=adder(observe=True, **PAST))
    observations = [env.reset()[0], env.step([50])[0], env.step([0])[0]]
    np.testing.assert_allclose(observations, [[0, 1], [1, 4], [2, 2]], atol=1e-5)
    assert all(observation in env.observation_space for observation in observations)


@pytest.mark.parametrize("source", ["frames", "observations/image"])
def test_an_image_condition_is_the_latest_frame_without_the_context(adder, source, monkeypatch):
    prior = adder(image=[2, 3], image_from=source)
    monkeypatch.setattr(network.Network, "forward", lambda _, z, c: c.mean(1, keepdim=True) + z)
    env = rw.wrap(Seen(Counter(3)), action_prior=prior, pixels=8, context="colors")
    episode(env, 0, [0]), episode(env, None, [0])
    assert ran(env) == [0, 1, 2] * 2


def executed(envs, steps):
    """What each env of a vector env has run, after it is given ones."""
    envs.reset(seed=0)
    for _ in range(steps):
        _, _, terminated, truncated, infos = envs.step(np.ones((2, 1), np.float32))
        assert "condition" not in str(infos)
        ended = terminated | truncated
        if envs.metadata["autoreset_mode"].name == "DISABLED" and ended.any():
            envs.reset(options={"reset_mask": ended})
    return [np.ravel(actions)[:5] for actions in envs.unwrapped.get_attr("actions")]


EXPECTED = [[1.5, 2.25, 1.5, 2.25, 1.5], [1.5, 2.25, 3.125, 1.5, 2.25]]


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
@pytest.mark.parametrize("reach", ["in reach", "out of reach"])
def test_one_call_decodes_for_a_vector_env(adder, mode, reach, monkeypatch):
    calls, run = [], network.Network.run
    monkeypatch.setattr(
        network.Network, "run", lambda _, f, z, c: calls.append(len(z)) or run(f, z, c)
    )
    monkeypatch.setattr(Gymnasium, "has_local_envs", lambda *_: reach == "in reach")
    inner = gym.vector.SyncVectorEnv(counters([2, 3]), autoreset_mode=mode)
    envs = rw.wrap(inner, action_prior=adder(**PAST, **STATE))
    np.testing.assert_allclose(executed(envs, 7), EXPECTED, atol=1e-5)
    assert calls == [2] * 7


def test_sb3s_envs_decode_the_same_and_rewards_get_the_action(adder):
    makers = iter(counters([2, 3]))
    reward = PerFrame(lambda frames, actions: actions[:, 0], inputs=("frames", "actions"))
    venv = make_vec_env(
        lambda: next(makers)(), 2, action_prior=adder(**PAST, **STATE), reward=reward
    )
    venv.reset()
    rewards = np.array([venv.step(np.ones((2, 1)))[1] for _ in range(5)])
    np.testing.assert_allclose(rewards.T, EXPECTED, atol=1e-5)
    np.testing.assert_allclose(np.squeeze(venv.get_attr("actions")), EXPECTED, atol=1e-5)


def test_workers_get_no_flow_and_no_torch(adder):
    prior = Flow(adder(history=1, starts=[[0.5]], chunk=2)["model"])
    envs = rw.make_vec(Remote, 1, mode="async", action_prior=prior, context="colors")
    envs.reset()
    infos = envs.step(np.zeros((1, 2)))[4]
    np.testing.assert_allclose(infos["executed_action"], [[0.25, 0.25]], atol=1e-6)
    assert "torch" not in envs.unwrapped.call("modules")[0]
    envs.close()


def test_the_default_space_suits_ppo_and_sac_and_its_corners_are_legal(adder):
    inner = Counter(50)
    inner.action_space = spaces.Box(-0.3, 1.1, (1,), np.float64)
    env = rw.wrap(inner, action_prior=adder(chunk=2, **PAST)["model"])
    assert env.action_space == spaces.Box(-1, 1, (2,), np.float32)
    PPO("MlpPolicy", env, n_steps=4, batch_size=4, n_epochs=1, device="cpu").learn(4)
    SAC("MlpPolicy", env, buffer_size=4, device="cpu").learn(4)
    env.reset()
    for corner in itertools.product((-1, 1), repeat=2):
        env.step(corner)
    assert all(action in inner.action_space for action in inner.actions)
    assert ran(env)[-8:] == [-0.3, -0.3, -0.3, 1.1, 1.1, -0.3, 1.1, 1.1]


def test_drq_stores_the_latent(adder):
    inner = Counter()
    env = drq.wrap(inner, pixels=8, action_prior=adder("bounded", **PAST))
    assert [env.step([0.25]).action.tolist() for _ in range(2)] == [[0], [0.25]]
    assert ran(inner) == pytest.approx([1 + 3 * 0.75] * 2)


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        (PAST, None),
        ({"state": {"observation": 1}}, None),
        ({"state": {"desired_goal": 1, "observation": 1}}, "depends on the goal"),
        ({"chunk": 2}, "a chunk sums"),
    ],
)
def test_her_is_right_or_refused(adder, fields, refusal):
    venv = make_vec_env(lambda: Goal(Counter()), action_prior=adder(**fields))
    if refusal is None:
        assert venv.env_method("compute_reward", [0], [0], [{}])[0].tolist() == [1]
    else:
        with pytest.raises(NotImplementedError, match=refusal):
            venv.env_method("compute_reward", [0], [0], [{}])


@pytest.mark.filterwarnings("ignore")
def test_it_conforms_copies_and_rebuilds_from_json(adder):
    prior = adder("quantile", True, chunk=2, history=1, starts=[[0], [1]], state={"": 3})
    for env in (
        rw.make("Pendulum-v1", action_prior=prior),
        rw.FlowPrior(gym.make("Pendulum-v1"), prior),
    ):
        check_env(env, skip_render_check=True)
        rewards = episode(env, 0)[0]
        assert len(rewards) == 100
        for twin in (gym.make(EnvSpec.from_json(env.spec.to_json())), copy.deepcopy(env)):
            assert episode(twin, 0)[0] == rewards


def test_loading_and_decoding_leave_the_global_generators_alone(adder):
    prior = adder(history=1, starts=[[0], [1]])
    before = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
    env = rw.wrap(Counter(1), action_prior=prior)
    for seed in [*range(8)] * 2:
        episode(env, seed, [0])
    assert (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()) == before
    assert ran(env)[:8] == ran(env)[8:]
    assert set(np.round(ran(env), 4)) == {0, 0.5}


@pytest.mark.parametrize(
    ("id", "fields", "message"),
    [
        ("CartPole-v1", {}, "continuous actions of 1 numbers"),
        ("Pendulum-v1", {"low": [0, 0], "high": [1, 1]}, "continuous actions of 2 numbers"),
        ("Pendulum-v1", {"high": [10]}, "Use the action_scale"),
        ("Pendulum-v1", {"bounds": [[0], [2]]}, r"from \[0\] to \[2\], but .* Fit one"),
        ("Pendulum-v1", {"state": {"": 4}}, r"sizes \{'': 4\}, but the env has \{'': 3\}"),
        ("Pendulum-v1", {"state": {"desired_goal": 3}}, "desired_goal"),
        ("Pendulum-v1", {"image": [8, 8], "image_from": "observations/rgb"}, "an image"),
        ("Pendulum-v1", {"latent": "ppf"}, "Unknown latent"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused_when_wrapping(adder, id, fields, message):
    with pytest.raises(ValueError, match=message):
        rw.make(id, action_prior=adder(**fields))


def test_what_cannot_work_from_outside_an_env_is_refused(adder, monkeypatch):
    inner = gym.vector.SyncVectorEnv(counters([2]))
    with pytest.raises(ValueError, match="RescaleAction was built for the old space"):
        rw.wrap(gym.wrappers.vector.RescaleAction(inner, -1, 1), action_prior=adder())
    monkeypatch.setattr(Gymnasium, "has_local_envs", lambda *_: False)
    for prior in (adder(chunk=2), "hold"):
        with pytest.raises(ValueError, match="action_prior must be applied to each env"):
            rw.wrap(inner, action_prior=prior)


@pytest.mark.parametrize(("latent", "message"), [([np.nan], "diverged"), ([0, 0], "1 numbers")])
def test_a_bad_latent_raises_and_runs_nothing(adder, latent, message):
    env = rw.wrap(Counter(), action_prior=adder("quantile"))
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0])
    env.reset()
    with pytest.raises(ValueError, match=message):
        env.step(latent)
    assert ran(env) == []


@pytest.mark.parametrize("kind", ["flow", "chunk", "hold", "ez_greedy"])
def test_success_reaches_the_trainer_through_a_prior_a_context_and_a_reward(adder, kind):
    class Winning(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"success": self.t == 2}

    prior, reward = adder() if kind == "flow" else kind, PerFrame(lambda frames: [0])
    venv = make_vec_env(lambda: Winning(2), action_prior=prior, context="colors", reward=reward)
    venv.reset()
    steps = [venv.step(np.zeros((1, *venv.action_space.shape))) for _ in range(2)]
    assert [infos[0]["is_success"] for *_, infos in steps] == [kind == "chunk", True]
