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

# Meta-World pins an older MuJoCo than dm_control allows. All else is borrowed from .venv.
.venv-robots/ready: | .venv/ready
	$(PYTHON) -m venv .venv-robots
	$(BIN)/python -c '$(SITE)' > "$$(.venv-robots/bin/python -c '$(SITE)')/borrowed.pth"
	.venv-robots/bin/pip install --quiet --no-warn-conflicts 'metaworld==3.1.2' 'gymnasium-robotics==1.4.2'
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

bench: .venv/ready
	$(BIN)/python -m benchmarks.speed
