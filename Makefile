# Each target first sets up .venv, which needs Python 3.11 or later and a C++17 compiler.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
LOWEST ?= build/lowest

.PHONY: demo quick test lint stubs compilers lowest

demo: $(INSTALLED)
	$(BIN)/dynvo demo

quick: $(INSTALLED)
	$(BIN)/pytest -m 'not slow'

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After a change to a kernel's arguments.
stubs: $(INSTALLED)
	$(BIN)/python tests/stubs.py

# Needs cmake, g++-11, and clang++-14.
compilers: $(INSTALLED)
	$(BIN)/pytest tests/compilers.py

# The tests on the lowest versions that pyproject.toml allows, in an environment of their own.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --editable '.[dev]'
	$(LOWEST)/bin/pytest

$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard dynvo/csrc/*/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps trackeval pycocotools tabulate  # TrackEval asks for a second OpenCV
	touch $@
