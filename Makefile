PYTHON ?= python3
BIN := .venv/bin
SEED ?= 0
SITE := import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: demo test test-slow test-robots check format bench

.venv/ready: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@$(BIN)/python -c 'from rewardwrap.simulators import gl; gl.choose_backend() or print(gl.REMEDY)'
	@touch $@

demo: .venv/ready
	$(BIN)/rewardwrap train Pendulum-v1 --reward docs/examples/pendulum.mp4 --seed $(SEED) --out runs/demo

test: .venv/ready
	$(BIN)/pytest

test-slow: .venv/ready
	$(BIN)/pytest -m slow

# These hold what must stay out of .venv, and borrow all else from it. Meta-World pins an older
# MuJoCo than dm_control allows, and the peers are only there to be timed against.
.venv-robots/ready: PACKAGES := metaworld==3.1.2 gymnasium-robotics==1.4.2
.venv-peers/ready: PACKAGES := envpool==1.2.5 shimmy==2.1.0 torchrl==0.15.0
.venv-robots/ready .venv-peers/ready: | .venv/ready
	$(PYTHON) -m venv $(@D)
	$(BIN)/python -c '$(SITE)' > "$$($(@D)/bin/python -c '$(SITE)')/borrowed.pth"
	$(@D)/bin/pip install --quiet --no-warn-conflicts $(PACKAGES)
	@touch $@

test-robots: .venv-robots/ready
	.venv-robots/bin/python -m pytest tests/robots.py

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv-peers/ready
	.venv-peers/bin/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.sweep
