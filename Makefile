PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock --editable
# Or with PYTHONDONTWRITEBYTECODE set, as in many containers, each worker would compile the sources again.
# pip would use one core, and compile the libraries' own tests too.
COMPILE := $(BIN)/python -W ignore -m compileall -q -j 0 -x /tests/ $(VENV)/lib panoworld actors workflows

.PHONY: demo test test-core test-system quick drills lint install lock

demo: $(VENV)/.runtime
	$(BIN)/panoworld demo demo $(ARGS)

test: $(VENV)/.development
	$(MAKE) --jobs 2 --keep-going --no-print-directory test-core test-system

# These use the time in which the system's tests wait for workers, and report at their end.
test-core: $(VENV)/.development
	@report=$$(OMP_NUM_THREADS=1 nice -n 19 $(BIN)/pytest tests/core $(ARGS) 2>&1); status=$$?; \
	printf '\n%s\n' "$$report"; exit $$status

# The whole runs come first, before the tests' own Ray is up and taking its share of the cores.
test-system: $(VENV)/.development
	$(BIN)/pytest -m "not drill" tests/workflows tests/actors $(ARGS)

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
