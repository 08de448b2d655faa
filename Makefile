PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks benchmarks

demo: $(VENV)/.plot
	$(BIN)/python -m jbo

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute notebooks/*.ipynb

benchmarks: $(VENV)/.peers
	$(BIN)/python -m benchmarks all

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
