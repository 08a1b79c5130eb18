# Needs only Python 3.11 or newer. To choose one: make demo PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test compiled lint install

demo: $(VENV)/installed
	$(BIN)/posecast demo --out out/demo.jsonl

test: compiled
	$(BIN)/pytest -n 2 --dist worksteal -ra

# Or else each worker, and each process that a test starts, would compile the same kernels.
compiled: $(VENV)/installed-dev
	$(BIN)/python tests/precompile.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("posecast needs Python 3.11 or newer; name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/installed
