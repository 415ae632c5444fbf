# Each target installs what it needs into $(VENV). Python 3.11 or later: make demo PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
LOWEST_VENV := $(VENV)-lowest
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
UV := $(BIN)/python -m uv --quiet

.PHONY: demo test test-lowest lint bench chaos generate recordings tools constraints

demo: $(VENV)/.runtime
	@$(BIN)/streamproc demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests that need no service, except the simulations, on the lowest versions that pyproject.toml allows.
test-lowest: $(LOWEST_VENV)/.installed
	$(LOWEST_VENV)/bin/python -m pytest -m "not service and not simulation" -p no:cacheprovider $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

chaos: $(VENV)/.dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

# Rewrite the files that are derived from the code: schemas, the Zod package (needs npm), references and the chart's.
generate: $(VENV)/.dev
	$(BIN)/python -m streamproc.core.contracts.schemas
	$(BIN)/python -m streamproc.policy.schema
	$(BIN)/streamproc report schema generate --output schemas
	npm --prefix ts run generate
	$(BIN)/python -m scripts.generate

# Record every agent framework again, in pinned environments under .cache (needs npm). ARGS=--upgrade moves the pins.
recordings: $(VENV)/.dev
	$(BIN)/python -m scripts.recorder $(ARGS)

# The programs that the deployment tests run. Needs micromamba.
tools: .cache/tools/bin/weed

.cache/tools/bin/weed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.cache/tools --channel conda-forge \
		kubernetes-helm kubernetes-server etcd docker-compose seaweedfs

# Pin every dependency, for all supported platforms and Pythons.
constraints: $(VENV)/.dev
	$(BIN)/python -m uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.runtime

# The direct runtime dependencies are pinned first, so that nothing else can upgrade them.
$(LOWEST_VENV)/.installed: $(VENV)/.dev
	$(UV) venv --clear --python $(BIN)/python $(LOWEST_VENV)
	$(UV) pip compile --python $(LOWEST_VENV) --resolution lowest-direct --no-deps --extra msk pyproject.toml \
		--output-file $(LOWEST_VENV)/constraints.txt
	$(UV) pip install --python $(LOWEST_VENV) --constraint $(LOWEST_VENV)/constraints.txt --editable '.[dev]'
	@touch $@
