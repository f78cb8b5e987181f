PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo test quick lint install lock

demo: $(VENV)/.runtime
	$(BIN)/panoworld demo demo $(ARGS)

test: $(VENV)/.development
	$(BIN)/pytest $(ARGS)

quick: $(VENV)/.development
	$(BIN)/pytest -m "not slow" $(ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.runtime

# Records the versions in the environment. Upgrade them there and pass the tests first.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[captions,metrics,dev]"
	touch $@ $(VENV)/.runtime
