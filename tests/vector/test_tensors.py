"""A batched simulator's tensors go through the engine without leaving their device."""

import collections

import numpy as np
import pytest
import torch
from dials import video
from fakes import counted, episodes_of
from tensor_envs import TensorCounters
from torch.overrides import TorchFunctionMode

import rewardwrap as rw
from rewardwrap import arrays
from rewardwrap.media.images import resize
from rewardwrap.media.tensors import resize_frames
from rewardwrap.rewards import PerClip, PerFrame

TO_HOST = {"cpu", "numpy", "item", "tolist", "__float__", "__int__", "__bool__", "__array__"}


class HostCopies(TorchFunctionMode):
    """Counts the calls that would wait for a GPU, and notes the largest tensor among them."""

    def __init__(self):
        super().__init__()
        self.calls, self.largest = collections.Counter(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in TO_HOST:
            self.calls[function.__name__] += 1
            self.largest = max(self.largest, args[0].numel())
        return function(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(arrays, "_are_host_frames", lambda tensor: False)


def last_pixel(frames):
    assert torch.is_tensor(frames)
    return frames.flatten(1)[:, -1]


def similarity(**options):
    return {"type": "similarity", "encoder": "pixels", "image": video(3)[0], **options}


OPTIONS = {
    "per step": lambda: {"reward": PerFrame(last_pixel, tensors=True)},
    "every 3": lambda: {"reward": PerFrame(last_pixel, 3, size=4, tensors=True)},
    "clips": lambda: {"reward": PerClip(last_pixel, 4, 2, window=6, tensors=True)},
    "encoder": lambda: {"reward": similarity(pay="change", batch_size=4096)},
    "success": lambda: {"reward": {"type": "success", "key": "t", "threshold": 2}},
    "observations": lambda: {"pixels": 6, "frame_stack": 3, "lab": True, "action_scale": True},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_copies_to_the_host_do_not_grow_with_the_envs_and_hold_no_frame(name):
    def copies(repeats):
        inner = TensorCounters([[3], [5], [7], [8]] * repeats)
        envs = rw.wrap(inner, frames_from="image", **OPTIONS[name]())
        envs.reset()
        with HostCopies() as found:
            for _ in range(16):
                envs.step(torch.zeros(envs.num_envs, 1))
        assert found.largest <= 2 * envs.num_envs  # The two end flags.
        return found.calls

    few = copies(1)
    assert few == copies(64)
    assert few["cpu"] == 16 or name == "success"


def test_a_numpy_function_costs_one_copy_of_the_frames_for_all_envs():
    envs = rw.wrap(
        TensorCounters([[9]] * 32), frames_from="image", reward=PerFrame(lambda f: f[:, 0, 0, 0])
    )
    envs.reset()
    with HostCopies() as found:
        rewards = envs.step(torch.zeros(32, 1))[1]
    assert (found.calls["cpu"], rewards.tolist()) == (2, [1] * 32)


def test_a_function_gets_the_observations_and_actions_of_each_step_as_tensors():
    def product(observations, actions):
        return observations["t"][:, 0] * actions[:, 0]

    reward = PerFrame(product, 2, inputs=("observations", "actions"), tensors=True)
    envs = rw.wrap(TensorCounters([[2], [3]]), frames_from="image", pixels=4, reward=reward)
    envs.reset()
    actions = torch.tensor([[1.0], [10.0]])
    steps = [envs.step(actions.mul_(2)) for _ in range(3)]
    assert [step[1].tolist() for step in steps] == [[0, 0], [2 + 8, 20 + 80], [0, 240]]
    infos = steps[1][4]
    assert torch.equal(infos["step_rewards"], torch.tensor([[2.0, 8], [20, 80]]))
    assert infos["learned_return"][infos["_learned_return"]].tolist() == [10]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("pay", ["score", "change", "end"])
def test_an_encoder_pays_on_tensors_what_it_pays_on_a_video(pay, whole):
    reward = similarity(pay=pay, score="neg_mse", every=2)
    envs = rw.wrap(
        TensorCounters([[5, 3], [3, 5]], whole=whole), frames_from="image", reward=reward
    )
    five, three = (pytest.approx(rw.score(reward, counted(n)), abs=1e-6) for n in (5, 3))
    assert episodes_of(envs, 8) == [[five, three], [three, five]]


def test_steps_in_inference_mode_can_be_followed_by_steps_outside_it():
    inner = TensorCounters([[4]], mode="disabled")
    envs = rw.wrap(inner, frames_from="image", reward=PerFrame(last_pixel, 3, tensors=True))
    envs.reset()
    with torch.inference_mode():
        envs.step(torch.zeros(1, 1))
    assert [envs.step(torch.zeros(1, 1))[1].item() for _ in range(2)] == [0, 1 + 2 + 3]


@pytest.mark.parametrize("crop", [False, True])
def test_resizing_a_batch_of_tensors_is_within_a_level_of_resizing_each_frame(crop):
    frames = np.random.default_rng(0).integers(256, size=(2, 40, 60, 3), dtype=np.uint8)
    found = resize_frames(torch.tensor(frames), (16, 16), crop).numpy().astype(int)
    assert np.abs(found - [resize(frame, (16, 16), crop) for frame in frames]).max() <= 1


@pytest.mark.parametrize("rows", [1, [2, 0], [[2], [0]], []])
def test_rows_of_any_shape_are_taken_from_a_tensor_as_from_an_array(rows):
    """A single row is taken for an env's entry in a list of final observations."""
    frames, rows = np.arange(6, dtype=np.uint8).reshape(3, 2), np.array(rows, int)
    np.testing.assert_array_equal(
        arrays.take(torch.tensor(frames), rows), frames[rows], strict=True
    )


def test_a_whole_float_counts_as_an_int_in_the_options_of_a_batch():
    envs = rw.wrap(TensorCounters([[3]]), frames_from="image", pixels=4.0, frame_stack=2.0)
    assert envs.reset()[0].shape == (1, 6, 4, 4)
