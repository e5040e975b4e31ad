# Each target sets up what it needs in .venv. None needs root.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NATIVE := CMakeLists.txt $(wildcard csrc/*.* csrc/kernels/*.*)
# Idle threads that spin would take the other process's core.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2

.PHONY: demo test test-slow lint docs wheel gpu bench clean

demo: .venv/.demo
	$(BIN)/polyseme embed examples/sentences.txt --split-sentences -o build/demo.h5
	@$(BIN)/python examples/demo.py

test: .venv/.test
	$(PYTEST) --dist worksteal

# The tests of a file share builds and environments, so each file stays in one process.
test-slow: .venv/.test
	$(PYTEST) --dist loadfile -m slow

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(filter csrc/%,$(NATIVE))

docs: .venv/.test .venv/.docs
	$(BIN)/mkdocs build --strict

# Everything that needs an NVIDIA GPU.
gpu: .venv/.test
	$(BIN)/pytest -m "" tests/nn/test_cuda.py
	$(BIN)/python benchmarks/gpu.py $(if $(CORPUS),--corpus $(CORPUS))

# One wheel for Python 3.11 and later, and for any Linux whose glibc is as new as this one's.
wheel: .venv/.test
	rm -rf build/wheel
	POLYSEME_REQUIRE_NATIVE=1 $(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel .
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

# DATA names the folder of public sets, CORPUS a tokenised text, and RESUME=1 keeps earlier figures.
bench: data := $(if $(DATA),--data $(DATA))
bench: text := $(data) $(if $(CORPUS),--corpus $(CORPUS))
bench: resume := $(if $(RESUME),--resume)
bench: .venv/.test
	$(BIN)/python benchmarks/speed.py $(text) $(resume)
	$(BIN)/python benchmarks/peak.py $(text)
	$(BIN)/python benchmarks/limits.py $(text)
	$(BIN)/python benchmarks/training.py $(text)
	$(BIN)/python benchmarks/cluster.py $(text)
	$(BIN)/python benchmarks/estimators.py $(data)
	$(BIN)/python benchmarks/command.py $(text)
	$(BIN)/python benchmarks/comparison.py $(text) $(resume)

clean:
	rm -rf .venv build

.venv/.pip:
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	touch $@

# As a user would install it: without a compiler, this falls back to NumPy.
.venv/.demo: .venv/.pip pyproject.toml constraints.txt $(NATIVE)
	$(INSTALL) --editable .
	rm -f .venv/.test
	touch $@

# Here a failed build is an error, and the AVX-512 path is also built in emulation.
.venv/.test: .venv/.pip pyproject.toml constraints.txt $(NATIVE)
	$(INSTALL) --group build --group test
	POLYSEME_REQUIRE_NATIVE=1 $(INSTALL) --no-build-isolation --editable . \
		-Cbuild-dir=build/native -Ccmake.define.POLYSEME_EMULATE=ON
	touch $@ .venv/.demo

.venv/.lint: .venv/.pip pyproject.toml constraints.txt
	$(INSTALL) --group lint
	touch $@

.venv/.docs: .venv/.pip pyproject.toml constraints.txt
	$(INSTALL) --group docs
	touch $@
