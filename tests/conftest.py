import os
from pathlib import Path

import pytest
from hypothesis import settings

from rewardwrap.simulators import gl

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=60, database=None)
settings.load_profile("quick")
gl.choose_backend()
# check_env opens a pygame window. Closing a real one would shut down the EGL that MuJoCo uses.
os.environ["SDL_VIDEODRIVER"] = "dummy"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def demo(root):
    return str(root / "docs" / "examples" / "pendulum.mp4")
