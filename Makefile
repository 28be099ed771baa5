# Every target sets up what it needs inside the checkout: uv in .tools, the rest in .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --quiet

# uv remakes its tree of links after each edit, so compiled kernels are kept elsewhere.
export NUMBA_CACHE_DIR := $(CURDIR)/.cache/numba

# As pip does. Without it, every first import would compile a library's source.
export UV_COMPILE_BYTECODE := 1

LAPTOP := $(if $(filter x86_64,$(shell uname -m)),x86-64-v3,generic)
KERNEL_TESTS := $(patsubst transforms/%/kernels,tests/%,$(wildcard transforms/*/kernels))

.PHONY: reproduce test test-kernels test-lowest test-spark test-connect test-notebooks test-package lint docs notebooks bench

reproduce: $(UV)
	$(RUN) --no-dev tidyverbs reproduce $(ARGS)

test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile $(ARGS)

# Bounds are checked, and AVX-512 is off, as on most laptops.
test-kernels: $(UV)
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=$(LAPTOP) NUMBA_CPU_FEATURES= \
	NUMBA_CACHE_DIR=$(CURDIR)/.cache/numba-checked \
	$(RUN) pytest -n 2 --dist loadfile $(KERNEL_TESTS) $(ARGS)

test-lowest: $(UV)
	.ci/check-lowest $(ARGS)

test-spark: $(UV)
	$(RUN) --extra spark pytest -m spark $(ARGS)

test-connect: $(UV)
	SPARK_API_MODE=connect $(RUN) --extra spark pytest -m spark $(ARGS)

test-notebooks: $(UV)
	$(RUN) --group docs python notebooks/run.py

test-package: $(UV)
	.ci/check-package

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) --extra spark mypy

docs: $(UV)
	NO_MKDOCS_2_WARNING=1 $(RUN) --group docs mkdocs build --quiet $(ARGS)

notebooks: $(UV)
	$(RUN) --group docs python notebooks/run.py --save

# These two variables would hold the rivals' BLAS to an older instruction set.
bench: $(UV)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) --group bench python -m benchmarks $(ARGS)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
