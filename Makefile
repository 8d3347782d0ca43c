PYTHON ?= python3
BIN := .venv/bin
SEED ?= 0

.PHONY: demo test test-slow check format bench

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
