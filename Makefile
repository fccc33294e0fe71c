# Each target sets up .venv first if it has to. PYTHON is any Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-long check format env-example benchmark

demo: .venv/product
	$(BIN)/tradewarden --mode backtest

test: .venv/dev
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

# The million-step gate test, the chaos runs and the soak.
test-long: .venv/dev
	$(BIN)/pytest -m long --timeout 0 --capture no

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Runs with no network but loopback, since LumiBot contacts outside hosts. Linux only.
benchmark: .venv/product .peers/ready
	$(BIN)/python -m compileall -q tradewarden
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/python benchmarks/run.py $(ARGS)'

.peers/ready: benchmarks/install-peers
	PYTHON=$(PYTHON) benchmarks/install-peers .peers
	touch $@

env-example: .venv/product
	$(BIN)/python -m tradewarden.app.settings.example > .env.example

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/product
