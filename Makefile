# Each target sets up what it needs in $(VENV). For a CUDA 12 driver: make test CUDA=cu12
PYTHON ?= python3
CUDA ?= cu13
VENV ?= .venv
# Some of the checks of `make installs`, such as ONLY="wheel torch-2.6". By default it runs all.
ONLY ?=

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed-$(CUDA)
TOOLS := $(VENV)/.tools
# PyTorch and JAX are kept apart, so that the other tests run without them.
FRAMEWORKS := $(VENV)/frameworks
CYTHON := $(shell find cudrv -name '*.pyx' -o -name '*.pxd')

.PHONY: setup demo test frameworks soak bench lint docs installs wheel

setup: $(INSTALLED) $(TOOLS)

demo: $(INSTALLED)
	@$(BIN)/python -m cudrv demo $(if $(WAV),"$(WAV)")

test: $(INSTALLED)
	@$(BIN)/python -m pytest

frameworks: $(INSTALLED) $(FRAMEWORKS)/.installed
	@PYTHONPATH=$(FRAMEWORKS) $(BIN)/python -m pytest -m frameworks tests/adapters

soak: $(INSTALLED)
	@$(BIN)/python tests/soak.py

bench: $(INSTALLED)
	@mkdir -p build
	@$(BIN)/python -m pytest bench --benchmark-json build/bench.json

lint: $(INSTALLED) $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy --strict cudrv

docs: $(TOOLS)
	$(BIN)/mkdocs build --strict --site-dir build/site

installs: $(TOOLS)
	PYTHONPATH=tests $(BIN)/python -m installs --extra $(CUDA) $(if $(ONLY),--only $(ONLY))

wheel: $(TOOLS)
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Python compiles the few modules that are used sooner than pip would compile them all.
$(INSTALLED): pyproject.toml setup.py $(CYTHON) $(wildcard cudrv/sim/native/* cudrv/native/*.h cudrv/native/include/*) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$(CUDA),test]"
	@touch $@

$(TOOLS): Makefile | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile ruff mypy cython-lint build auditwheel patchelf uv "mkdocs<2" "mkdocstrings[python]"
	@touch $@

$(FRAMEWORKS)/.installed: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --upgrade --target $(FRAMEWORKS) torch==2.13.0 jax
	@touch $@
