PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
BIN := $(VENV)/bin

# Whole runs of the product: the manual's examples, the real tables, slices of the benchmarks,
# a real cluster, object store, database and browser, and the commands that pages offer.
LONG := tests/docs/test_pages.py tests/examples tests/workflows/test_real_tables.py tests/benchmarks \
	tests/cluster tests/history/test_cluster.py tests/render/test_browser.py tests/render/test_offers.py \
	tests/server/test_store.py

# What runs on the lowest versions: reading, training, scoring, storage, promises and each extra.
CORE := tests/store/test_memory.py tests/tables tests/storage tests/promises tests/scoring \
	tests/workflows/test_train.py tests/api/test_model.py tests/api/test_folds.py \
	tests/api/test_from_lightgbm.py tests/api/test_recipe.py tests/history/test_scoring.py \
	tests/history/test_index.py tests/cli/test_commands.py tests/render/test_charts.py \
	tests/export/test_agreement.py tests/export/test_sql.py::test_any_name_and_value_stays_text \
	tests/server/test_command.py tests/cluster/test_object_storage.py \
	tests/cluster/test_cluster.py::test_one_local_worker_gives_the_same_model_and_listens_on_loopback_only

# Starts a command that has a folder outside the checkout, $$scratch, until it ends.
SCRATCH := set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT
INSTALL := UV=$(BIN)/uv PYTHON=$(BIN)/python .ci/install "$$scratch"

.PHONY: demo test test-long test-lowest test-installs lint

demo: $(VENV)/.runtime
	$(BIN)/rarecast demo

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal $(addprefix --ignore=,$(LONG))

test-long: $(VENV)/.dev
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal $(LONG)

test-lowest: $(VENV)/.dev
	$(SCRATCH); lowest="$$scratch/wheel-lowest"; \
	$(INSTALL) wheel lowest; \
	$(BIN)/uv pip install --quiet --python "$$lowest" --requirement "$$lowest/pins.txt"; \
	"$$lowest/bin/pytest" -q -n $(JOBS) --dist worksteal --disable-warnings $(CORE)

test-installs: $(VENV)/.dev
	$(SCRATCH); \
	$(INSTALL) wheel lowest; $(INSTALL) wheel newest; $(INSTALL) git lowest; $(INSTALL) git newest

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
