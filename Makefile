PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS ?= cluster,torch,transformers,dev
BENCH_DATA ?= $(or $(HISTOFUSE_TEST_DATA),../shared/data)

.PHONY: demo install test lint bench

demo: $(VENV)/.core
ifdef DATA
	$(BIN)/histofuse evaluate "$(DATA)" --out demo
else
	$(BIN)/histofuse demo --out demo
endif

install: $(VENV)/.with-$(EXTRAS)

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed "$(BENCH_DATA)" $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.with-$(EXTRAS): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[$(EXTRAS)]"
	touch $@ $(VENV)/.core
