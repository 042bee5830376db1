PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint types

demo: .venv/core
	$(BIN)/phasegate gifts "for my sister who loves camping, under \$$80"

test: .venv/dev
	$(BIN)/pytest -n auto $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/pytest -q -m optin tests/fsm/test_types.py

.PHONY: reference
reference: .venv/dev
	$(BIN)/python docs/reference.py

# mypy needs the package's name on disk, so it runs on a link called "phasegate".
types: .venv/dev
	@work=$$(mktemp -d) && ln -s "$(CURDIR)" "$$work/phasegate" && cd "$$work" && \
	MYPYPATH=phasegate/examples "$(CURDIR)/$(BIN)/mypy" --config-file phasegate/pyproject.toml --explicit-package-bases \
		--cache-dir "$(CURDIR)/.mypy_cache" \
		$(addprefix phasegate/,app diagrams examples fsm gifts models phases store testing tools); \
	status=$$?; rm -r "$$work"; exit $$status

.venv/core: EXTRAS :=
.venv/dev: EXTRAS := [dev]
.venv/core .venv/dev: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	@touch $@

# Needs redis-server. For one part, briefly: make bench ARGS="short --quick"
.PHONY: bench
bench: .venv/dev .venv-peers/installed
	$(BIN)/python -m benchmarks.compare $(ARGS)

.venv-peers/installed: benchmarks/compare/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	touch $@

# Takes about an hour, so it is not part of CI.
.PHONY: mutation
mutation: .venv/dev
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt mutmut
	benchmarks/mutation.sh $(ARGS)
