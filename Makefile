PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
# Or with PYTHONDONTWRITEBYTECODE set, as in many containers, each worker would compile the sources again.
COMPILE := $(BIN)/python -m compileall -q panoworld actors workflows

.PHONY: demo test quick drills lint install lock

demo: $(VENV)/.runtime
	$(BIN)/panoworld demo demo $(ARGS)

test: $(VENV)/.development
	$(BIN)/pytest -m "not drill" $(ARGS)

drills: $(VENV)/.development
	$(BIN)/pytest -m drill $(ARGS)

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
	$(COMPILE)
	touch $@

$(VENV)/.development: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[captions,metrics,dev]"
	$(COMPILE)
	touch $@ $(VENV)/.runtime
