PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train test test-slow lint benchmark install

# For example: make train ARGS="--num-players 3 --out runs/three"
train: install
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

benchmark: install
	$(BIN)/python -m pip install -q -c constraints.txt -r benchmarks/requirements.txt
	for name in environments training baselines solver tournament scaling; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -c constraints.txt -e ".[train,render,plot,openspiel,ray,test]"
	touch $@

include frameworks.mk
