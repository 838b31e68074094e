PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Whole runs of the product: the manual's examples, the real tables and slices of the benchmarks.
LONG := tests/docs/test_pages.py tests/examples tests/workflows/test_real_tables.py tests/benchmarks

.PHONY: demo test test-long lint

demo: $(VENV)/.runtime
	$(BIN)/rarecast demo

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist worksteal $(addprefix --ignore=,$(LONG))

test-long: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist worksteal $(LONG)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
