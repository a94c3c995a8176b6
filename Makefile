# The pinned libraries have wheels for these versions. The first that is installed is used, `python3` before all.
VERSIONS := 3.14 3.13 3.12 3.11
IS_SUPPORTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] not in "$(VERSIONS)".split())'
PYTHON ?= $(shell for each in python3 $(VERSIONS:%=python%); do $$each $(IS_SUPPORTED) 2>/dev/null && break; done; echo $$each)
VENV ?= .venv
BIN := $(VENV)/bin
# `make run` installs only what serving and exporting need; the other targets add the tools.
RUNTIME := $(VENV)/.runtime-installed
TEXT := $(VENV)/.text-installed
TOOLS := $(VENV)/.tools-installed
CLIENTS := $(VENV)/clients/.installed

.PHONY: run test test-all bench lint format requirements

# `make run ENCODER=Xenova/all-MiniLM-L6-v2` also installs the extra `text`, and fetches that encoder.
run: $(RUNTIME) $(if $(ENCODER)$(ODDSMITH_ENCODERS),$(TEXT))
	$(BIN)/oddsmith serve --demo $(if $(ENCODER),--encoder "$(ENCODER)") $(ARGS)

# The tests start many interpreters, which should not each compile the source.
# They keep their order, in which all of one backend's come together.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

test: $(TOOLS)
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(TOOLS) $(CLIENTS)
	$(PYTEST) $(ARGS)

bench: $(TOOLS)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(TOOLS)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Keeps the pins that still fit pyproject.toml. `make requirements ARGS=--upgrade` moves them all.
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
requirements: $(BIN)/uv
	$(PIN) pyproject.toml -o requirements.txt
	$(PIN) pyproject.toml --extra export --constraint requirements.txt -o requirements-export.txt
	$(PIN) pyproject.toml --extra cluster --constraint requirements-export.txt -o requirements-cluster.txt
	$(PIN) pyproject.toml --extra text --constraint requirements-cluster.txt --constraint requirements-export.txt -o requirements-text.txt
	$(PIN) --group dev --constraint requirements-export.txt --constraint requirements-cluster.txt --constraint requirements-text.txt -o requirements-dev.txt
	$(PIN) --group clients -o requirements-clients.txt

$(BIN)/pip:
	@$(PYTHON) $(IS_SUPPORTED) 2>/dev/null || { echo "Oddsmith needs Python 3.11 to 3.14. Install one, or name it: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(RUNTIME): pyproject.toml requirements-export.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check -r requirements-export.txt -e .
	touch $@

$(TEXT): $(RUNTIME) requirements-text.txt
	$(BIN)/pip install --disable-pip-version-check -r requirements-text.txt
	touch $@

$(TOOLS): $(TEXT) requirements-cluster.txt requirements-dev.txt client/pyproject.toml
	$(BIN)/pip install --disable-pip-version-check -r requirements-cluster.txt -r requirements-dev.txt -e client
	touch $@

$(CLIENTS): requirements-clients.txt | $(BIN)/pip
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install --disable-pip-version-check --no-compile -r requirements-clients.txt
	touch $@
