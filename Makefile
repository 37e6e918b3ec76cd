PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint cuda

demo: .venv/.demo
	@sh .ci/system-packages demo
	$(BIN)/metamerlab demo --out demo-output

test: .venv/.dev
	@sh .ci/system-packages test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For a GPU machine that has only torch, numpy and scipy. It installs nothing.
cuda:
	PYTHONPATH=src $(PYTHON) tests/stimuli/test_devices.py
	PYTHONPATH=src $(PYTHON) benchmarks/synthesis.py small full texture-full --photo leaves

# torch goes in first, so that nothing else chooses its version.
.venv/.torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch
	touch $@

.venv/.demo: .venv/.torch setup.cfg
	$(PIP) --editable ".[synthesis,rig,analysis]"
	touch $@

.venv/.dev: .venv/.torch setup.cfg
	$(PIP) --editable ".[dev]"
	touch $@ .venv/.demo
