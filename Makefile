PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint docs benchmarks accelerator

demo: $(VENV)/.benchmark
	$(BIN)/python -m jbo --bbob

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m "not slow"

test-all: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.test $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest -q -n 2 docs

benchmarks: $(VENV)/.peers
	$(BIN)/python -m benchmarks all

# It installs nothing. Unless PYTHON is given, it takes the machine's JAX, or else the venv's.
WITH_JAX = $(shell $(PYTHON) -c "import jax" 2>/dev/null && echo $(PYTHON) || echo $(BIN)/python)
accelerator:
	$(if $(filter file,$(origin PYTHON)),$(WITH_JAX),$(PYTHON)) -m benchmarks.accelerator

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
