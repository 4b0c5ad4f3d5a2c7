PROFILE ?= sample
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: study test setup benchmark export docs lint lock

study: setup
	.venv/bin/crid-afri study --profile $(PROFILE) $(ARGS)

test: lint
	OMP_NUM_THREADS=1 .venv/bin/nbdev-test --n-workers 2
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2

# A killed run resumes. A finished one forgets its timings, so the next measures again.
benchmark: setup
	OMP_NUM_THREADS=1 .venv/bin/crid-afri benchmark --out runs/speed --page docs/speed.md $(ARGS)
	rm -r runs/speed

lint: setup
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

export: setup
	.venv/bin/ruff format
	.venv/bin/nbdev-clean
	.venv/bin/nbdev-export

# Needs Quarto on the PATH. Without the first line, nbdev would download it and ask for sudo.
docs: setup
	quarto --version
	.venv/bin/nbdev-docs

setup: .venv/installed

.venv/installed: settings.ini setup.py pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[synthesis,study,dev]"
	touch $@

# Pins what is installed now. CUDA's packages are left to torch, which pins them itself.
lock:
	.venv/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -viE '^(nvidia|cuda|triton)' > constraints.txt
