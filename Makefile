PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# Notebook kernels and nbdev find `python` on the PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help install demo lab test lint notebooks export tables docs

help:
	@echo "make demo     train two trackers on the built-in corpus and write their report"
	@echo "make lab      open JupyterLab on the tour"
	@echo "make test     lint, check types, run every notebook and the tests"
	@echo "make export   format the notebooks and build dst_nb/ from them"
	@echo "make tables   write the manual's tables from nbs/studies and the settings"
	@echo "make docs     build the site in _docs/, with Quarto"

install: $(INSTALLED)

$(INSTALLED): settings.ini setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dst_nb needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing into $(VENV). The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/dst-nb demo

lab: $(INSTALLED)
	$(BIN)/jupyter lab --ip=127.0.0.1 $(if $(filter 0,$(shell id -u)),--allow-root) --ServerApp.root_dir=. nbs/index.ipynb

# One thread for each worker: two that both train on all cores slow each other many times over.
test: lint notebooks
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check nbs tests benchmarks docs/*.py setup.py
	$(BIN)/mypy

notebooks: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/nbdev_test --n_workers 2

tables: $(INSTALLED)
	$(BIN)/python docs/tables.py

docs: $(INSTALLED)
	@$(BIN)/python docs/build_site.py

export: $(INSTALLED)
	$(BIN)/ruff format nbs
	$(BIN)/nbdev_clean
	@twice=$$(grep -rhoE --include='*.ipynb' --exclude-dir='.*' '"#\| default_exp [a-z_.0-9]+' nbs | sort | uniq -d); \
	  test -z "$$twice" || { echo "Two notebooks export one module, and would overwrite each other: $$twice\""; exit 1; }
	$(BIN)/nbdev_export
