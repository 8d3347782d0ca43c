PYTHON ?= python3
BIN := .venv/bin
SEED ?= 0
WORKERS ?= 2
CORE_TESTS := tests/{demos,engine,media,vector,wrappers} tests/rewards/test_{cleaning,progress,similarity}.py \
	tests/test_{formats,isolation,registry,state}.py tests/cli/test_outputs.py
SHELL := bash
SITE := import sysconfig; print(sysconfig.get_path("purelib"))
# The core's lower bounds as pins. torch stays as it is, since its older builds bring in CUDA.
OLDEST := import tomllib; \
	bounds = tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]; \
	print(*(bound.replace(">=", "==") for bound in bounds if not bound.startswith("torch")))

.PHONY: demo demo-robot test test-slow test-oldest test-trainers test-robots test-simulators \
	test-mjlab check format docs bench

.venv/ready: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@$(BIN)/python -c 'from rewardwrap.simulators import gl; gl.choose_backend() or print(gl.REMEDY)'
	@touch $@

demo: .venv/ready
	$(BIN)/rewardwrap train Pendulum-v1 --reward docs/examples/pendulum.mp4 --seed $(SEED) --out runs/demo

demo-robot: .venv-robots/ready
	.venv-robots/bin/python -m benchmarks.teaching.demo --seed $(SEED) --out runs/demo-robot

# Each worker takes whole files, so that a file's fixtures are built once.
test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

test-slow: .venv/ready
	$(BIN)/pytest -m slow

# These hold what must stay out of .venv, and borrow all else from it. Meta-World pins an older
# MuJoCo than dm_control allows, the peers are only there to be timed against, and RLlib pins gymnasium.
.venv-robots/ready: PACKAGES := metaworld==3.1.2 gymnasium-robotics==1.4.2
.venv-peers/ready: PACKAGES := envpool==1.2.5 shimmy==2.1.0 torchrl==0.15.0
.venv-oldest/ready: PACKAGES = $(shell $(BIN)/python -c '$(OLDEST)') \
	transformers==5.0.0 kernels==0.10.4 pyarrow==20.0.0
.venv-trainers/ready: PACKAGES := torch==2.13.0 tianshou==2.0.1 torchrl==0.15.0 sb3-contrib==2.9.2 \
	rl-zoo3==2.9.2 'ray[rllib]==2.61.0' minigrid==3.4.0 'minari[create]'
# The tests need neither ManiSkill's motion planner nor the torchvision that mjlab's rsl_rl asks for.
.venv-simulators/ready: WITHOUT_DEPS := mani_skill==3.0.1 sapien==3.0.3
.venv-simulators/ready: PACKAGES := torch==2.13.0 rsl-rl-lib==6.1.0 pytorch_kinematics==0.7.6 dacite \
	defusedxml importlib_resources IPython nvidia-ml-py opencv-python-headless pyperclip tabulate \
	transforms3d trimesh
.venv-mjlab/ready: WITHOUT_DEPS := mjlab==1.6.1 rsl-rl-lib==5.4.2
.venv-mjlab/ready: PACKAGES := torch==2.13.0 mujoco==3.11.0 mujoco-warp==3.11.0 warp-lang==1.20.1 \
	mjviser==0.0.14 GitPython imageio-ffmpeg mediapy onnx prettytable tensordict trimesh wandb
.venv-oldest/ready: pyproject.toml
.venv-robots/ready .venv-peers/ready .venv-oldest/ready .venv-trainers/ready \
.venv-simulators/ready .venv-mjlab/ready: | .venv/ready
	$(PYTHON) -m venv $(@D)
	{ $(BIN)/python -c '$(SITE)'; pwd; } > "$$($(@D)/bin/python -c '$(SITE)')/borrowed.pth"
	$(@D)/bin/pip install --quiet --no-warn-conflicts $(PACKAGES)
	$(if $(WITHOUT_DEPS),$(@D)/bin/pip install --quiet --no-deps $(WITHOUT_DEPS))
	@touch $@

# A pytest plugin that is borrowed from .venv may not fit the older packages. Gymnasium 1.1's own
# RecordEpisodeStatistics miscounts episode lengths in same-step mode, and one test checks those.
test-oldest: .venv-oldest/ready
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-oldest/bin/python -m pytest $(CORE_TESTS) \
		-k 'not statistics_are_whole'

test-trainers: .venv-trainers/ready
	.venv-trainers/bin/python -m pytest tests/trainers.py

test-robots: .venv-robots/ready
	.venv-robots/bin/python -m pytest tests/robots.py

# ManiSkill needs a Vulkan driver (see docs/batched.md), which the EGL of conftest.py can break.
test-simulators: .venv-simulators/ready
	.venv-simulators/bin/python -m pytest --noconftest tests/real_rsl_rl.py tests/real_maniskill.py

test-mjlab: .venv-mjlab/ready
	WANDB_MODE=disabled .venv-mjlab/bin/python -m pytest --noconftest tests/real_{rsl_rl,mjlab}.py

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/ready
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs site

bench: .venv-peers/ready .venv-robots/ready
	.venv-peers/bin/python -m benchmarks.speed
	.venv-robots/bin/python -m benchmarks.speed robots
	$(BIN)/python -m benchmarks.sweep
