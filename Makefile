PYTHON ?= python3
BIN := .venv/bin

# The tests start stepwatch hundreds of times, which takes far longer if it is compiled each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format docs

demo: .venv/installed-jax
	$(BIN)/stepwatch demo

# In the order of their names, the slowest files come early, and no worker is left alone with one at the end.
test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

docs: .venv/installed-dev
	$(BIN)/python -m tests.manual.reference

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp an extra, so that the demo does not wait for the test tools.
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
