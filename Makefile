# Each target sets up what it needs in $(VENV). For a CUDA 12 driver: make test CUDA=cu12
PYTHON ?= python3
CUDA ?= cu13
VENV ?= .venv
WAYS ?= wheel sdist git

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(CUDA)
COMPILED := $(wildcard cudrv/_hot/*.pyx cudrv/_hot/*.pxd cudrv/sim/native/*)

.PHONY: demo test soak bench lint installs

demo: $(INSTALLED)
	@$(BIN)/python -m cudrv demo $(if $(WAV),"$(WAV)")

test: $(INSTALLED)
	@$(BIN)/python -m pytest

soak: $(INSTALLED)
	@$(BIN)/python tests/soak.py

bench: $(INSTALLED)
	@mkdir -p build
	@$(BIN)/python -m pytest bench --benchmark-json build/bench.json

lint: $(INSTALLED)
	$(BIN)/python -m pip install --quiet ruff mypy cython-lint import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint cudrv/_hot/*.pyx cudrv/_hot/*.pxd
	$(BIN)/mypy --strict cudrv
	$(BIN)/lint-imports --no-cache --no-logo

installs: | $(BIN)/python
	$(BIN)/python -m pip install --quiet build
	$(BIN)/python tests/installs.py --extra $(CUDA) --ways $(WAYS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(CUDA),test]"
	@touch $@
