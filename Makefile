PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable
PHOTOS ?= ../shared/data/originals
DEMO := demo-output/$(shell date +%Y%m%d-%H%M%S)

.PHONY: setup demo test lint bench

setup: .venv/has-dev

.venv/has-gunset: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/has-%: .venv/has-gunset
	$(INSTALL) ".[$*]"
	touch $@

demo: .venv/has-gunset
	$(BIN)/gunset demo $(DEMO) $(if $(DATA),--data "$(DATA)")

# Without the last option the files with the fewest tests go last, and those are the slowest.
# Tests start hundreds of processes, and with PYTHONDONTWRITEBYTECODE each would compile gunset, or Label Studio, again.
test: setup
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PYTHONDONTWRITEBYTECODE would otherwise make gunset, unlike its peers, compile itself in every run.
bench: setup .venv/has-bench
	$(if $(wildcard $(PHOTOS)),,$(error Name a folder of some hundred photographs, as in: make bench PHOTOS=path))
	$(BIN)/python -m compileall -q gunset
	$(BIN)/python benchmarks/commands.py "$(PHOTOS)"
	$(BIN)/python benchmarks/annotate.py
	$(BIN)/python benchmarks/frames.py
	$(BIN)/python benchmarks/crawl.py
	$(BIN)/python benchmarks/scoring.py
	$(BIN)/python benchmarks/fusion.py
