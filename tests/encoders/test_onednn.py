import pytest
import torch
from torch import nn

from rewardwrap.encoders import loading
from rewardwrap.encoders.onednn import OneDnnLinear, use_onednn
from rewardwrap.encoders.placement import Placement

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def adder():
    layer = nn.Linear(2, 1).requires_grad_(False)
    layer.weight[:], layer.bias[:] = torch.tensor([1.0, 10.0]), 100
    return layer


def test_a_layer_takes_any_shape_and_layout():
    layer, inputs = use_onednn(adder()), torch.arange(8.0).reshape(2, 2, 2)
    assert layer(inputs).tolist() == [[[110], [132]], [[154], [176]]]
    assert layer(inputs.mT).tolist() == [[[120], [131]], [[164], [175]]]
    assert layer(inputs[0, 1]).tolist() == [132]
    assert layer(inputs[:0]).shape == (0, 2, 1)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(inputs[0]).tolist() == [[110], [132]]


@pytest.mark.parametrize(
    ("is_faster", "precision", "kind"),
    [(True, "fp32", OneDnnLinear), (True, "bf16", nn.Linear), (False, "fp32", nn.Linear)],
)
def test_only_fp32_models_use_it_and_only_where_it_is_faster(
    is_faster, precision, kind, monkeypatch
):
    monkeypatch.setattr(loading, "is_onednn_faster", lambda: is_faster)
    assert type(loading.frozen(lambda: adder(), Placement("cpu", precision))) is kind
