PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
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

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/has-bench
	$(if $(DATA),,$(error Name a YOLO split that has images/ and labels/, as in: make bench DATA=path/train))
	$(BIN)/python benchmarks/audit.py "$(DATA)"
	$(BIN)/python benchmarks/release.py "$(DATA)"
