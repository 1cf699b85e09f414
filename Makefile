PYTHON ?= python3
BIN := .venv/bin

# Tests and benchmarks start many processes, and each would compile all our modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint faults bench bench-large

demo: .venv/installed-demo
	@$(BIN)/scorestream demo

test: .venv/installed-test
	$(BIN)/pytest --numprocesses=3 --dist=worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/installed-test
	$(BIN)/python -m tests.faults

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

bench-large: .venv/installed-bench
	$(BIN)/python -m benchmarks --large

EXTRAS_demo := monitor,web
EXTRAS_test := monitor,pdf,train,schema-registry,web,dev
EXTRAS_bench := $(EXTRAS_test),bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	@echo "Installing scorestream[$(EXTRAS_$*)] into .venv"
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$(EXTRAS_$*)]"
	@touch $@
