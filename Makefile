# Each target does its own set-up, into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
KERNELS := $(wildcard fewshot_detection_ros/perception/networks/x86/*.[ch])
# The install is editable; only these are compiled or copied by it.
BUILT_FROM := CMakeLists.txt constraints.txt package.xml pyproject.toml requirements.txt setup.py \
	$(wildcard action/* config/* launch/* msg/* scripts/* srv/* pypi/*/msg/*) \
	$(KERNELS)

# These run against a clock, so they get the computer to themselves.
IN_REAL_TIME := test/console test/demo test/nodes
# This takes minutes, and needs the benchmarks' data.
REAL_SUITES := test/test_real_suites.py

.PHONY: install console demo test accuracy lint resolve lock bench

install: $(INSTALLED)

console: install
	$(BIN)/fewshot console

demo: install
	$(BIN)/fewshot demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(addprefix --ignore=,$(IN_REAL_TIME) $(REAL_SUITES))
	$(BIN)/python -m pytest $(IN_REAL_TIME)

accuracy: install
	$(BIN)/python -m pytest $(REAL_SUITES)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(KERNELS)
	$(BIN)/mypy
	$(BIN)/lint-imports

# Humble and JetPack 6 have Python 3.10, whichever runs here.
resolve: install
	for machine in x86_64 aarch64; do \
	  $(BIN)/uv pip compile --quiet requirements.txt --python-version 3.10 \
	    --python-platform $$machine-manylinux_2_35 > /dev/null || exit 1; \
	done

# Moves constraints.txt to the newest releases. The build's own requirements are locked too.
lock: install
	$(BIN)/python -c 'import tomllib; print("pip", *tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' \
	  | $(BIN)/uv pip compile - pyproject.toml --extra dev --universal --python-version 3.10 --upgrade \
	    --no-annotate --custom-compile-command "make lock" --quiet --output-file constraints.txt

bench: install
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(INSTALLED): $(BUILT_FROM) | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt pip
	$(BIN)/pip install --constraint constraints.txt --build-constraint constraints.txt --editable ".[dev]"
	touch $@
