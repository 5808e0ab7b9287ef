PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pins

demo: .venv/.runs
	$(BIN)/valvewatch demo

test: .venv/.develops
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Record the versions in .venv as the ones that are tested.
pins: .venv/.develops
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.develops: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.runs
