PYTHON ?= python3
BIN := .venv/bin
BENCH_DATA ?= $(or $(HISTOFUSE_TEST_DATA),../shared/data)

.PHONY: demo install test lint bench

demo: .venv/.core
ifdef DATA
	$(BIN)/histofuse evaluate "$(DATA)" --out demo
else
	$(BIN)/histofuse demo --out demo
endif

install: .venv/.everything

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed "$(BENCH_DATA)" $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.everything: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[cluster,transformers,dev]"
	touch $@ .venv/.core
