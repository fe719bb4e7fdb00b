# Each target first sets up .venv, which needs Python 3.11 or later and a C++ compiler with OpenMP.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint stubs

demo: $(INSTALLED)
	$(BIN)/dynvo demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

stubs: $(INSTALLED)
	$(BIN)/python tests/stubs.py

$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard dynvo/csrc/*/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable '.[dev]'
	touch $@
