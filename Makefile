PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-quick lint bench bench-grid bench-short reference install-check floors gpu-check gpu-check-toy clean

run: $(VENV)/.with-
	mkdir -p out
	$(BIN)/rbm train -o out/model.h5 --force
	$(BIN)/rbm visualize weights -m out/model.h5 -o out/weights.png
	$(BIN)/rbm visualize curves -m out/model.h5 -o out/curves.png
	$(BIN)/rbm reconstruct image docs/pictures/seven.png -m out/model.h5 -o out/reconstruction.png
	$(BIN)/rbm sample -m out/model.h5 -o out/samples.png
	@echo "The pictures are in $(abspath out): weights.png, curves.png, reconstruction.png and samples.png"

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

test-quick: $(VENV)/.with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'not slow'

lint: $(VENV)/.with-lint $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.singa

bench-grid: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.grid

bench-short: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.singa --short
	$(BIN)/python -m benchmarks.grid --short

reference: $(VENV)/.with-
	$(BIN)/python -m tests.reference > docs/commands.md

install-check: $(VENV)/.with-
	bash tests/check_install.sh $(BIN)/python

# Runs the tests with the oldest version of each dependency that pyproject.toml allows.
floors: $(VENV)/.with-
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear out/floors
	$(BIN)/uv pip install --quiet --python out/floors --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python out/floors pytest pytest-xdist
	out/floors/bin/python -m pytest -n 2 --dist loadfile -W ignore::DeprecationWarning --continue-on-collection-errors $(TESTS)

# Installs nothing, so that it runs on a machine with no network. STAGES= selects some stages.
gpu-check: PYTHON = python3
gpu-check:
	$(PYTHON) -m benchmarks.gpu $(STAGES)

# The same script at toy sizes, on the host stand-in for a GPU.
gpu-check-toy: $(VENV)/.with-bench $(VENV)/.with-cuda-check $(VENV)/.with-test
	PYTHONPATH=$(CURDIR)/tests/cuda_on_host/site:$(CURDIR) $(BIN)/python -m benchmarks.gpu --toy $(STAGES)

clean:
	rm -rf $(VENV) out build dist *.egg-info

# Installs the project with the extra that ends the target's name, or with none.
define install
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.$(1)'
	touch $@
endef

$(VENV)/.with-: pyproject.toml
	$(call install,)

$(VENV)/.with-%: pyproject.toml
	$(call install,[$*])
