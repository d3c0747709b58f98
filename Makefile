PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: train test test-slow lint lint-web benchmark install

# For example: make train ARGS="--num-players 3 --out runs/three"
train: $(VENV)/.train
	$(BIN)/python train.py --report $(ARGS)

test: install
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

test-slow: install
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The pages need Node.js only to be checked.
lint-web:
	npx --yes @biomejs/biome@2.3.8 ci agents/onze_agents/interactive/web

benchmark: install
	$(BIN)/python -m pip install -q -c constraints.txt -r benchmarks/requirements.txt
	for name in environments dataset training baselines master advice solver exploitability populations tournament scaling viewer; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done

install: $(VENV)/.all

# Training installs only what it needs. The checks need every extra.
$(VENV)/.train: EXTRAS := train,render,plot
$(VENV)/.all: EXTRAS := train,onnx,render,plot,openspiel,ray,test
$(VENV)/.train $(VENV)/.all: pyproject.toml constraints.txt
	@echo "Installing Onze into $(VENV). This can take a few minutes."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@

include frameworks.mk
