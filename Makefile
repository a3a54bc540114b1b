# Every target sets up .venv first, if it is missing or older than pyproject.toml.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint reference

demo: .venv/ready
	$(BIN)/python examples/row_sums.py
	$(BIN)/gpucoop-run examples/reduce.mlir examples/data/digits.npy

test: .venv/ready
	$(BIN)/python -m compileall -q gpucoop
	PATH="$(CURDIR)/$(BIN):$$PATH" lit --verbose filecheck_tests
	$(BIN)/pytest --numprocesses auto --quiet $(PYTEST_OPTIONS)

test-all: PYTEST_OPTIONS := --exhaustive
test-all: test

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/ready
	$(BIN)/python docs/ir_reference.py > docs/ir-reference.md

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
