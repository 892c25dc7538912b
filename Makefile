PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test check lowest

install: .venv/installed

run: .venv/installed
	$(BIN)/cluster-tune run jobs/ga-nk.toml

test: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist loadgroup

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: .venv/installed-dev
	.ci/installed $(BIN)/python lowest-direct

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"cluster_tune needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
