# Every target sets up what it needs, in .venv and .tools.
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/bin
# What `make test` runs last. molecule/scenarios.yml lists them all.
SCENARIOS := default

.PHONY: demo test check test-all test-vm test-gpu zipapp bench setup lock docs manual ruff imports types ansible-lint unit-fast

demo: setup  ## start the lab, prepare it, validate it, and leave it up
	@scripts/demo

check: setup  ## lint, types, imports, the manual's links and the quick unit tests; no containers
	@$(MAKE) --no-print-directory --jobs=2 --output-sync ansible-lint unit-fast types ruff imports manual

test: check .tools/pythons .tools/browser .tools/helm .tools/ibsim .tools/dnf .tools/modules  ## that, the slow unit tests and the molecule SCENARIOS
	.venv/bin/pytest -q -m slow --numprocesses=2 --dist=loadfile
	@scripts/scenarios $(SCENARIOS)

test-all:  ## everything that needs no GPU
	@$(MAKE) --no-print-directory test SCENARIOS=all

test-vm: setup  ## in QEMU guests: cgroup v2, NFS and a real reboot
	@scripts/test-vm

# From the sources, with no .venv and no network. PYTHON defaults to the first one on PATH that has PyTorch.
test-gpu:  ## on a machine with idle GPUs and PyTorch: make test-gpu [PYTHON=...] [ARCHIVE=FILE] [OPTIONS=...]
	@$(or $(PYTHON),python3) -c 'import sys; sys.path.insert(0, "validation"); import gpuready.__main__' selftest \
		$(if $(PYTHON),--python $(PYTHON)) $(if $(ARCHIVE),--archive "$(ARCHIVE)") $(OPTIONS)

zipapp: setup  ## dist/gpuready.pyz: the command as one file, which needs only Python 3.9
	.venv/bin/python -m gpuready.cli.one_file dist/gpuready.pyz

bench: setup  ## the benchmarks, in labs of their own
	.venv/bin/python -m tests.benchmarks

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	@scripts/setup venv
	@touch $@

.tools/pythons .tools/browser .tools/helm .tools/ibsim .tools/dnf .tools/modules:
	@scripts/setup $(@F)
	@touch $@

docs: setup  ## rewrite the reference of checks from the checks, and that of variables from the roles' argument specs
	.venv/bin/python -m gpuready.validate.report.reference docs/reference/checks.md
	.venv/bin/python -m gpuready.inventory.variable_reference docs/reference/variables.md

manual: setup  ## dist/manual: the manual as a site. A broken link or anchor fails it
	.venv/bin/mkdocs build

lock: setup  ## rewrite requirements.lock from pyproject.toml
	.venv/bin/uv pip compile --quiet --universal --python-version 3.11 --extra dev \
		--generate-hashes --no-header --no-annotate pyproject.toml -o requirements.lock

ruff:
	.venv/bin/ruff check --quiet
	.venv/bin/ruff format --quiet --check

imports:
	.venv/bin/lint-imports --no-cache --no-logo

types:
	.venv/bin/mypy

ansible-lint:
	.venv/bin/ansible-lint -q </dev/null

unit-fast:
	.venv/bin/pytest -q -m 'not slow' --numprocesses=2
