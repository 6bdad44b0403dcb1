# Every target sets up what it needs in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test lint install-check bench gpu-sim gpu-sim-ci gpu-check

demo: .venv/installed
	$(BIN)/genesift demo --out demo-run --overwrite

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

SIMULATED := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --simulate-gpu -m gpu

# A test is skipped once it has simulated this many million instructions.
INSTRUCTIONS ?= 100

gpu-sim: .venv/installed-dev
	$(SIMULATED) --instructions $(INSTRUCTIONS)

# The part that reaches every kernel. Each group of tests shares a process, which compiles its kernels.
gpu-sim-ci: .venv/installed-dev
	$(SIMULATED) --maxprocesses 4 --dist loadgroup tests/kernels/test_on_a_card.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# The manual as a site in site/, with its reference pages made anew from the code.
docs: .venv/installed-dev
	$(BIN)/python scripts/build_reference.py
	$(BIN)/mkdocs build --quiet

install-check: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python .ci/check_install.py

bench: .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m bench

# Uses the machine's own Python and its CUDA packages, and installs nothing.
gpu-check:
	$(PYTHON) -m bench.gpu

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
