PYTHON ?= python3
BIN = .venv/bin
RUNNABLE = .venv/runnable
INSTALLED = .venv/installed
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PYTEST = $(BIN)/python -m pytest
BENCH ?= speed --chart .cache/speed.svg --json .cache/speed.json
# Each of the many processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-system test-full test-long test-seeds test-kafka check bench lock

run: $(RUNNABLE) ## Serve three brokers on 127.0.0.1:9092
	$(BIN)/ottla up --brokers 3

test: check ## Everything that needs only Python
	$(PYTEST) -m 'not system and not full' --numprocesses 2 --dist loadfile

test-system: $(INSTALLED) ## Other clients, real faults and Kubernetes
	$(PYTEST) -m 'system and not full'

test-full: test-long test-kafka test-seeds ## All of it

# After test-system, so that there is one Kubernetes node at a time.
test-long: test test-system
	$(PYTEST) -m full --ignore tests/simulation

test-seeds: $(INSTALLED) ## The simulator's long campaigns
	$(PYTEST) -m full tests/simulation

test-kafka: $(INSTALLED) ## The same expectations of Apache Kafka
	$(PYTEST) tests/conformance tests/clients tests/security --broker=kafka

check: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks $(BENCH)

# A compiled module hides its source, so an edit to that installs again.
COMPILED := $(shell grep -o 'broker/[a-z_/]*\.py' setup.py)
$(RUNNABLE) $(INSTALLED): pyproject.toml setup.py constraints.txt $(COMPILED) | $(BIN)/pip

$(RUNNABLE):
	@echo "Installing Ottla into .venv. This takes a minute."
	$(INSTALL) .
	touch $@

$(INSTALLED):
	$(INSTALL) '.[operator,dev]'
	touch $@ $(RUNNABLE)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ottla needs Python 3.11 or later: set PYTHON")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { echo "$(PYTHON) cannot make a venv. On Debian: apt install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv .venv

lock: ## Pin the newest version of every dependency
	rm -rf .venv && $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[operator,dev]'
	$(BIN)/pip freeze --all --exclude pip --exclude-editable > constraints.txt

include kind.mk
