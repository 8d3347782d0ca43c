import numpy as np
import pytest

import rewardwrap as rw
from benchmarks.teaching.recipes.run import make
from benchmarks.teaching.recipes.table import ROWS, SPECS, Row
from rewardwrap.cli.arguments import parse_spec
from rewardwrap.specs import parameters_of


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_recipe_is_benchmarked_and_names_only_real_arguments(path):
    spec = next(row for row in ROWS if row.recipe == path.stem).spec()
    assert spec == parse_spec(str(path))
    classes = {cls.kind: cls for cls in map(rw.rewards.__getattr__, rw.rewards.TYPES.values())}
    for term in spec:
        assert set(term) - {"type"} <= set(parameters_of(classes[term["type"]]))


def test_the_hanging_start_is_observed_as_it_is_and_earns_no_sparse_reward():
    env = make(Row("sparse", 1, "hanging"), rewarded=True)
    observation, _ = env.reset(seed=0)
    angle, speed = env.unwrapped.state
    assert observation == pytest.approx([np.cos(angle), np.sin(angle), speed], abs=1e-6)
    assert observation[0] < -0.99
    assert env.step(np.zeros(1))[1] == 0
    env.unwrapped.state[:] = 0
    assert env.step(np.zeros(1))[1] == 1
