PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test test-all lint bench lab

run: .venv/installed
	$(BIN)/topowatch up

demo: .venv/installed
	$(BIN)/topowatch demo

test: .venv/installed
	$(BIN)/pytest -q -n auto -m "not slow"

test-all: test
	$(BIN)/pytest -q -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
