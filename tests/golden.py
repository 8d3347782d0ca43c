"""What the authors' own networks give on synthetic weights, and those weights and inputs."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch


class Golden:
    def __init__(self, name):
        path = Path(__file__).parent / "fixtures" / "golden" / f"{name}.json"
        self.facts = json.loads(path.read_text())

    def weights(self):
        """With the entries that a loader is to skip."""
        tensors = {key: torch.zeros(shape) for key, shape in self.facts["ignored"].items()}
        for key, (shape, mean, std) in self.facts["weights"].items():
            noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
            tensors[key] = torch.tensor(mean + std * noise, dtype=torch.float32)
        return tensors

    def clip(self, name):
        """uint8 (1, T, H, W, 3)."""
        recipe = self.facts["inputs"][name]
        (count, height, width), cell = recipe["shape"], recipe["cell"]
        cells = (count, -(-height // cell), -(-width // cell), 3)
        grid = np.random.RandomState(recipe["seed"]).randint(0, 256, cells).astype(np.uint8)
        return grid.repeat(cell, 1).repeat(cell, 2)[None, :, :height, :width]

    def check(self, name, output):
        expected, flat = self.facts["expected"][name], output.flatten().numpy()
        count, step = len(expected["first"]), expected["step"]
        assert flat[:count] == pytest.approx(expected["first"], abs=expected["atol"])
        assert flat[step::step][:count] == pytest.approx(expected["spread"], abs=expected["atol"])
        assert np.linalg.norm(flat) == pytest.approx(expected["norm"], rel=1e-4)
