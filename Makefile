PYTHON ?= python3
BIN := .venv/bin
SOURCES := shared agent collector cli

.PHONY: run demo test test-all lint bench lab wheels

run: .venv/installed
	$(BIN)/topowatch up

demo: .venv/installed
	$(BIN)/topowatch demo

test: .venv/dev
	$(BIN)/pytest -q -n auto -m "not slow"

test-all: test
	$(BIN)/pytest -q -m slow

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PARTS names some of the parts in tests/benchmarks/__main__.py; with none, all run.
bench: .venv/dev
	$(BIN)/python -m compileall -q $(SOURCES)
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(PARTS)

lab: .venv/dev .lab/root.img
	$(BIN)/pytest -v --durations=0 tests/lab/stories.py

.lab/root.img: tests/lab/build-image.sh
	$< $(@D)

# For the Python version and the architecture of $(PYTHON), which must be the cluster's.
wheels:
	rm -rf dist/wheels
	$(PYTHON) -m venv --clear build/wheels
	build/wheels/bin/pip wheel --quiet --wheel-dir dist/wheels ".[collector,postgres]"

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[collector]"
	$(BIN)/python -m compileall -q $(SOURCES)
	touch $@

.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
