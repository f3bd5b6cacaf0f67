# Needs git, make and some Python 3. uv supplies Python 3.12 and the packages.
# Asked to run, not just looked for: a version manager's shim can be there without it.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo "$(CURDIR)/.tools/bin/uv")
# Inexact, so that extras which you have installed stay.
RUN = "$(UV)" run --inexact

# Without cached bytecode, every worker process would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint docs benchmark stack uv

demo: uv
	$(RUN) cloudtracks demo --out demo

test: uv
	$(RUN) --group test pytest -n 2 -m "not slow"

test-all: uv
	$(RUN) --all-extras --group test pytest -n 2 $(TESTS)

# NumPy 2.6's stubs make mypy take many times as long.
lint: uv
	$(RUN) --all-extras --group lint ruff check .
	$(RUN) --all-extras --group lint ruff format --check .
	$(RUN) --all-extras --group lint --with "numpy==2.5.*" python -m mypy
	$(RUN) --all-extras --group lint lint-imports

docs: uv
	$(RUN) --group docs mkdocs build --strict

benchmark: uv
	$(RUN) --extra satpy --extra train python -m benchmarks.scan_speed $(ARGS)

stack: uv
	$(RUN) --extra flows --extra s3 python deploy/stack.py $(ARGS)

uv:
	@"$(UV)" --version >/dev/null 2>&1 || python3 scripts/get_uv.py .tools
