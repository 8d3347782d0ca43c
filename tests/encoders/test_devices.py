"""What can be told of the GPU path without a GPU. Torch's meta device stands in for one."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from scenes import EXPERTS, March, marching, spec_for
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.device_check.encoders import _arguments
from rewardwrap.media.images import resize

GOAL = {"encoder": "pixels", "image": marching(1)[0]}
SPECS = {
    "similarity": {"type": "similarity", **GOAL},
    "tracking": {"type": "tracking", "encoder": "pixels", "demo": EXPERTS[:2]},
    "forward_backward": {"type": "forward_backward", **GOAL, "warmup": 1, "keep_learning": True}
    | {"training": {"batch": 2, "hidden": 4, "z_dim": 2}},
    "novelty": {"type": "novelty"},
    **{kind: spec_for(kind) for kind in ("viper", "diffusion", "contrastive", "genrl")},
}


class Elsewhere(TorchFunctionMode):
    """Counts where the host would wait for a GPU, and refuses to mix devices, as CUDA does."""

    READS = ("cpu", "item", "tolist", "__bool__", "__float__", "__int__")
    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        inputs = tree_leaves((args, kwargs))
        if not any(torch.is_tensor(leaf) and leaf.is_meta for leaf in inputs):
            result = function(*args, **kwargs)
            self.waits += name in ("tensor", "as_tensor") and result.is_meta
            return result
        if name in self.READS:
            self.waits += 1
            return function(torch.ones(args[0].shape, dtype=args[0].dtype))
        here = any(torch.is_tensor(leaf) and leaf.is_cpu and leaf.ndim for leaf in inputs)
        assert not here or name == "_has_compatible_shallow_copy_type", f"{name} mixes devices"
        copied = name == "__getitem__" and any(isinstance(x, np.ndarray) for x in inputs)
        self.waits += copied or name == "new_tensor"
        return function(*args, **kwargs)


def waits_in_a_step(spec, count):
    makers = [lambda: March(9)] * count
    envs = rw.wrap(SyncVectorEnv(makers), reward={**spec, "device": "meta"})
    envs.reset(seed=0)
    for _ in range(5):  # The first ones load weights, embed goals and warm up.
        with Elsewhere() as mode:
            envs.step(np.zeros(envs.action_space.shape, envs.action_space.dtype))
    return mode.waits


@pytest.mark.parametrize("kind", SPECS)
def test_more_envs_mean_no_more_waits_for_the_device(kind, monkeypatch):
    # Meta has neither of these.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: None)
    assert 0 < waits_in_a_step(SPECS[kind], 1) == waits_in_a_step(SPECS[kind], 3)


def test_running_out_of_memory_halves_the_batch_for_good_and_loses_nothing():
    sizes, room = [], 3

    def model(pixels):
        sizes.append(len(pixels))
        if len(pixels) > room:
            raise torch.OutOfMemoryError
        return 255 * pixels[:, 0, 0]

    encoder = encoders.load({"model": model, "size": 1}, batch_size=16)
    clips = np.arange(10, dtype=np.uint8).repeat(3).reshape(10, 1, 1, 1, 3)
    with pytest.warns(UserWarning, match="batch_size is now [52]"):
        assert encoder.embed(clips).flatten().tolist() == pytest.approx(range(10))
    encoder.embed(clips[:3])
    assert sizes == [10, 5, 2, 2, 2, 2, 2, 2, 1]
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        encoder.embed(clips[:1])


@pytest.mark.parametrize("name", ["dinov2", "siglip"])
@pytest.mark.parametrize("size", [(60, 85), (400, 300)])
def test_frames_are_resized_on_the_device_as_on_the_host(name, size):
    on_device, plain = (
        encoders.load({"model": name, "resize": on}, precision="fp32") for on in (True, False)
    )
    on_device.check(1, size)
    frame = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    found = on_device.pixels(torch.tensor(frame)[None, None])
    expected = plain.pixels(torch.tensor(resize(frame, plain.size, plain.crop))[None, None])
    assert (found - expected).abs().max() * 255 * min(plain.std) < 1.1  # Pillow rounds twice.


def test_the_weights_of_dinos_class_token_are_freed_with_their_last_user(tmp_path):
    encoder = encoders.load(_arguments("DINOv2 class", tmp_path, small=True)["encoder"])
    encoder.embed(np.zeros((1, 1, 28, 28, 3), np.uint8))
    weight = weakref.ref(next(encoder.model.parameters()))
    del encoder
    gc.collect()
    gc.collect()  # The first pass frees the model, and this one its copy.
    assert weight() is None
