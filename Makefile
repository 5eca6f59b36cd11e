PYTHON ?= python3
BIN := .venv/bin
DEMO := demo-output/$(shell date +%Y%m%d-%H%M%S)

.PHONY: setup demo test lint bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/gunset demo $(DEMO) $(if $(DATA),--data "$(DATA)")

test: setup
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(if $(DATA),,$(error Name a YOLO split that has images/ and labels/, as in: make bench DATA=path/train))
	$(BIN)/python benchmarks/audit.py "$(DATA)"
