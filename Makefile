PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests start many processes, which would each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-manual test-lowest test-windows lint docs dist cuda

demo: .venv/.demo
	@sh .ci/system-packages demo
	$(BIN)/metamerlab demo --out demo-output

test: .venv/.dev
	@sh .ci/system-packages test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not manual"

# The commands of the manual's pages, and its notebook.
test-manual: .venv/.dev .venv/.docs
	@sh .ci/system-packages test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m manual

# The base and the rig extra, with each ">=" of setup.cfg read as "==".
test-lowest: .venv/.uv
	@sh .ci/system-packages demo
	rm -rf build
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	sed -n 's/^ *\([a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' setup.cfg > .venv/lowest/pins.txt
	$(BIN)/uv pip install --quiet --system-certs --python .venv/lowest \
		--constraint .venv/lowest/pins.txt --reinstall-package metamerlab ".[rig,test]"
	.venv/lowest/bin/python -m pytest tests/smoke.py -k "base or rig" --disable-warnings

# Left out: the tests that drive Linux's Chromium and BIDS validator, and the neural and
# similarity analyses, which are slow and use nothing of the system.
test-windows: .venv/.uv
	@sh .ci/system-packages windows
	.ci/wine/test --numprocesses 2 --dist worksteal --timeout 900 -m "not manual" \
		-k "not passes_the_validator" \
		tests/windows tests/smoke.py tests/rig tests/calibration tests/formats tests/analysis \
		--ignore tests/analysis/pages --ignore tests/analysis/neural --ignore tests/analysis/similarity

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/python docs/tools/reference.py
	rm -rf site build/docs
	$(BIN)/sphinx-build -M html docs build/docs --quiet --fail-on-warning
	mv build/docs/html site

dist: .venv/.docs
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*

# For a GPU machine that has only torch, numpy and scipy. It installs nothing.
cuda:
	PYTHONPATH=src $(PYTHON) tests/stimuli/test_devices.py
	PYTHONPATH=src $(PYTHON) benchmarks/synthesis.py small full texture-full --photo leaves

# uv can install for another system than its own.
.venv/.uv: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) uv
	touch $@

# torch goes in first, so that nothing else chooses its version.
.venv/.torch: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch
	touch $@

.venv/.demo: .venv/.torch setup.cfg
	$(PIP) --editable ".[synthesis,rig,analysis]"
	touch $@

.venv/.docs: .venv/.torch setup.cfg
	$(PIP) --editable ".[docs]"
	touch $@

.venv/.dev: .venv/.torch setup.cfg
	$(PIP) --editable ".[dev]"
	touch $@ .venv/.demo
