# Every target sets up .venv first, if it is missing or older than pyproject.toml.
PYTHON ?= python3
BIN := .venv/bin
# Python compiles what it imports, and keeps that. pip would take a minute to compile everything.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint reference

demo: .venv/ready
	$(BIN)/python examples/row_sums.py
	$(BIN)/gpucoop-run examples/reduce.mlir examples/data/digits.npy

# Each core has a worker, so the oracles' own threads would only wait for each other.
test: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" lit --verbose filecheck_tests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal --quiet $(PYTEST_OPTIONS)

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
	$(BIN)/pip install --quiet --no-compile --disable-pip-version-check --editable '.[dev]'
	touch $@
