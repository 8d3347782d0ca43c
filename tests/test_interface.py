"""What an editor, `help` and `repr` show, what is imported, and specs as JSON."""

import dataclasses
import gc
import inspect
import json
import subprocess
import sys
import typing
import weakref

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, DmCounter, Spy, episode

import rewardwrap as rw
from rewardwrap.encoders.loading import frozen
from rewardwrap.encoders.placement import Placement
from rewardwrap.integrations.sb3 import make_vec_env
from rewardwrap.options import WrapOptions
from rewardwrap.rewards import PerClip, PerFrame
from rewardwrap.specs import parameters_of

OPTIONS = {field.name for field in dataclasses.fields(rw.Options)}


def completed(function):
    """The keywords that an editor offers: those that are named, and those of `Unpack`."""
    parameters = inspect.signature(function).parameters
    (typed,) = typing.get_args(parameters["options"].annotation)
    return {*parameters, *typed.__annotations__} - {"self", "options"}


@pytest.mark.parametrize("function", [rw.wrap, rw.make, rw.make_vec, make_vec_env])
def test_each_entry_point_completes_and_explains_every_option(function):
    assert set(WrapOptions.__annotations__) == OPTIONS <= completed(function)
    assert [name for name in OPTIONS if f"    {name}: " not in function.__doc__] == []


@pytest.mark.parametrize("name", [*rw.rewards.TYPES.values(), "PerFrame", "PerClip"])
def test_each_reward_completes_every_option(name):
    cls = getattr(rw.rewards, name)
    accepted = parameters_of(cls).values()
    assert completed(cls.__init__) == {p.name for p in accepted}
    assert name in dir(rw.rewards)


@pytest.mark.slow
def test_a_type_checker_knows_the_kind_of_env_and_finds_a_misspelt_option(tmp_path, root):
    (script := tmp_path / "script.py").write_text(
        "import gymnasium as gym, rewardwrap as rw\n"
        "reveal_type(rw.wrap(gym.make('A'), pixels=84))\n"
        "reveal_type(rw.wrap(gym.make_vec('A'), pixels=84))\n"
        "rw.make('A', pixel=84)\n"
        "rw.rewards.Similarity(text='a', wieght=2)\n"
    )
    command = [sys.executable, "-m", "mypy", script]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    expected = ['"gymnasium.core.Env[', '"gymnasium.vector.', 'argument "pixel"', '"wieght"']
    assert [part for part in expected if part not in lines] == []


def test_repr_shows_the_rewards():
    reward = [PerFrame(Spy(), weight=0.5), PerClip(Spy(), 4, name="late")]
    shown = "PerFrame(weight=0.5) + PerClip(name='late', every=4)"
    for env in (
        rw.wrap(Counter(), reward=reward, seed=0),
        rw.wrap(DmCounter(), frames_from="image", reward=reward),
        rw.make_vec("Counter-v0", 2, reward=reward, seed=0),
        make_vec_env("Counter-v0", 2, reward=reward),
    ):
        assert shown in repr(env)


def test_the_engine_imports_no_wrapper(root):
    sources = [path.read_text() for path in (root / "rewardwrap" / "engine").glob("*.py")]
    forbidden = ("gymnasium", "rewardwrap.wrappers", "rewardwrap.vector", "import torch")
    assert sources and not [name for name in forbidden if any(name in text for text in sources)]


def test_weights_are_shared_and_go_with_their_last_user():
    first, second = Placement("cpu", "fp32"), Placement("cpu", "fp32")
    model = weakref.ref(frozen(torch.nn.Identity, first))
    assert frozen(torch.nn.Identity, second) is model()
    del first
    assert model() is not None
    del second
    gc.collect()
    assert model() is None


def test_a_spec_records_public_names(demo):
    spec = rw.make("Pendulum-v1", action_repeat=2, reward=demo).spec
    names = [wrapper.entry_point for wrapper in spec.additional_wrappers]
    assert names == ["rewardwrap:ActionRepeat", "rewardwrap:Frames", "rewardwrap:LearnedReward"]


@pytest.mark.parametrize("name", ["wrapped", "registered", "suite", "flow"])
def test_specs_that_version_1_saved_as_json_rebuild(name, root, monkeypatch):
    """Each is stored with the length, the return and the shape of observation that it then gave."""
    monkeypatch.chdir(root)
    saved = json.loads((root / "tests" / "fixtures" / "specs-v1.json").read_text())[name]
    with gym.make(rw.load_spec(json.dumps(saved["spec"]))) as env:
        rewards, infos = episode(env, seed=0)
        assert (len(rewards), env.observation_space.shape) == (saved["steps"], (*saved["shape"],))
        assert infos[-1].get("env_return", np.sum(rewards)) == pytest.approx(saved["return"], 1e-4)
        assert len(episode(gym.make(env.spec), seed=0)[0]) == saved["steps"]
