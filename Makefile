# Every target sets up what it needs inside the checkout: uv in .tools, the rest in .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --quiet

# uv remakes its tree of links after each edit, so compiled kernels are kept elsewhere.
export NUMBA_CACHE_DIR := $(CURDIR)/.cache/numba

.PHONY: reproduce test test-spark test-notebooks test-package lint docs notebooks bench

reproduce: $(UV)
	$(RUN) --no-dev tidyverbs reproduce $(ARGS)

test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile $(ARGS)

test-spark: $(UV)
	$(RUN) --extra spark pytest -m spark $(ARGS)

test-notebooks: $(UV)
	$(RUN) --group docs python notebooks/run.py

test-package: $(UV)
	.ci/check-package

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) --extra spark mypy

docs: $(UV)
	$(RUN) --group docs mkdocs build --quiet $(ARGS)

notebooks: $(UV)
	$(RUN) --group docs python notebooks/run.py --save

# These two variables would hold the rivals' BLAS to an older instruction set.
bench: $(UV)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) --group bench python -m benchmarks $(ARGS)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
