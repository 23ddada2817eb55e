PYTHON ?= python3
BIN := .venv/bin
INSTALL := install --quiet --no-compile --constraint constraints.txt
# Nothing is compiled as it installs, so without a cache every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-robot test test-slow studies test-oldest lint docs

demo: .venv/base
	$(BIN)/python examples/demo.py

demo-robot: .venv/robots
	$(BIN)/robust-gym audit quadruped --episodes 1200 --overwrite \
		--range payload_kg=0,8 --range latency_ms=0,60 --range friction=0.2,1.25 --range push_mps=0,1.5

test: .venv/dev
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/dev
	$(BIN)/pytest -n 2 -m slow

studies: .venv/dev
	$(BIN)/pytest -n 2 --studies

test-oldest: .venv-oldest/dev
	.venv-oldest/bin/pytest -n 2 -k "not spawned and not every_fault" tests/envs tests/test_agent_contract.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev
	$(BIN)/mkdocs build --strict

.venv/bin/pip .venv-oldest/bin/pip: %/bin/pip:
	$(PYTHON) -m venv $*

.venv/base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

.venv/robots: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable ".[robots]"
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable ".[dev]"
	touch $@

.venv-oldest/dev: pyproject.toml constraints.txt | .venv-oldest/bin/pip
	.venv-oldest/bin/pip $(INSTALL) --editable ".[dev]" gymnasium==1.1.0 stable-baselines3==2.7.0
	touch $@
