PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
ALL_TESTS := -q --numprocesses auto --maxprocesses 4 --dist loadfile
BUILT := $(abspath $(VENV))/built
SYSTEMS := arm64@linux arm64@macos avx2@macos avx512@windows
PIN := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate

# The folder that holds networks/ and tables/; docs/benchmarks.md says where they come from.
DATA ?= ../shared

# Two benchmarks at once would slow each other.
.NOTPARALLEL:
.PHONY: demo test lint test-uncompiled test-bounds test-systems test-lowest test-newest bench pins

demo: $(VENV)/runtime.installed
	$(BIN)/hornbeam demo

# The tests run on the built package, since that is what users get. `.venv/bin/pytest` runs on the checkout.
test: $(BUILT)
	PYTHONPATH=$(BUILT) $(ONE_THREAD) $(BIN)/pytest $(ALL_TESTS)

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-uncompiled: $(VENV)/test.installed
	HORNBEAM_KERNELS=python $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 tests/test_small_jobs.py

test-bounds: $(VENV)/test.installed
	HORNBEAM_KERNELS=checked $(ONE_THREAD) $(BIN)/pytest $(ALL_TESTS)

# Compiles and links every kernel for the other systems. Nothing runs them.
test-systems: $(VENV)/test.installed
	for target in $(SYSTEMS); do $(BIN)/python -m hornbeam.jit.compiler.build $(VENV)/$$target $$target || exit; done

test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest:
	uv venv --quiet --clear --python $(PYTHON) $(VENV)-$(RESOLUTION)
	uv pip install --quiet --python $(VENV)-$(RESOLUTION) --resolution $(RESOLUTION) --all-extras \
		--requirement pyproject.toml --editable . --group test
	$(ONE_THREAD) $(VENV)-$(RESOLUTION)/bin/pytest $(ALL_TESTS)

# Every report behind the manual's figures: a name, and after a dot what sets it apart. A finished one is kept.
REPORTS := diagnosis large_networks serving learning explain_speed explain_default explain_large cases_speed \
	everything posteriors plans decisions monitoring sensitivity \
	mre_paper xbart_speed xbart_speed.large bart_speed bart_speed.growth bart_speed.default predict_speed \
	avx2 xbart_kernels growth growth.default scaling real_tables.confirm real_tables.arena real_tables.tune \
	everyday_speed horizons hard_cases effects effects.peer survival outcomes why tables streaming large_files large_files.effect startup \
	warm_start warm_start.peer regrowth
ARGS.explain_speed := --cases 3
ARGS.explain_default := --cases 400 --time-limit 3
ARGS.explain_large := --cases 3
ARGS.mre_paper := --time-limit 5 --figure docs/images/mre-duplicates.svg
ARGS.xbart_speed.large := --parts stochtree --rows 100000 --functions trig-poly
ARGS.bart_speed := --burn 60
ARGS.bart_speed.growth := --parts growth --burn 60 --rows 100000 1000000 10000000
ARGS.bart_speed.default := --parts default --rows 1000000
ARGS.growth := --rows 100000 1000000 10000000
ARGS.growth.default := --rows 1000000 --defaults --jobs 2
ARGS.real_tables.confirm := --set confirm
ARGS.real_tables.arena := --set arena --methods XBART CatBoost LightGBM
ARGS.real_tables.tune := --set tune --methods XBART CatBoost LightGBM --held-out 1
ARGS.effects := --jobs 2
ARGS.effects.peer := --parts stochtree
ARGS.survival := --jobs 2
ARGS.horizons := --seeds 2
ARGS.streaming := --formats csv parquet --narrow
ARGS.large_files := --commands fit why
ARGS.large_files.effect := --commands effect --formats csv
ARGS.startup := --repeats 5
ARGS.warm_start := --methods paper cold warm
ARGS.warm_start.peer := --methods stochtree stochtree-gfr --kappas 1
ARGS.regrowth := --seconds 0.8

bench: $(REPORTS:%=benchmarks/results/%.md)

benchmarks/results/%.md: | $(VENV)/bench.installed
	mkdir -p $(@D)
	$(ONE_THREAD) $(BIN)/python -m benchmarks.$(basename $*) --data $(DATA) $(ARGS.$*) > $@.part
	mv $@.part $@

# Any one benchmark, such as: make bench-real_tables ARGS="--folds 3"
bench-%: $(VENV)/bench.installed
	$(ONE_THREAD) $(BIN)/python -m benchmarks.$* --data $(DATA) $(ARGS)

pins:
	$(PIN) --all-extras --group test --group lint --group bench -o requirements/bench.txt
	$(PIN) --all-extras --group test --group lint -c requirements/bench.txt -o requirements/test.txt
	$(PIN) --group develop -c requirements/bench.txt -o requirements/runtime.txt

$(BIN)/python:
	$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Hornbeam needs Python 3.11 or later: make PYTHON=python3.11')"
	$(PYTHON) -m venv $(VENV)

# pysubgroup asks for NumPy 1, but runs on NumPy 2.
$(VENV)/bench.installed: UNCHECKED := pysubgroup==0.9.0

$(VENV)/%.installed: requirements/%.txt pyproject.toml | $(BIN)/python
	$(INSTALL) --requirement $<
	$(INSTALL) --no-deps --no-build-isolation --editable . $(UNCHECKED)
	touch $@

$(BUILT): $(VENV)/test.installed hatch_build.py $(shell find src -name __pycache__ -prune -o -type f -print)
	rm -rf $@
	$(INSTALL) --no-deps --target $@ .
