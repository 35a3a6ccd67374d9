PYTHON ?= python3
# The version that the tests and measurements run on. `make TORCH=torch …` takes the newest.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install quickstart test test-page test-bundle test-llama test-readme lint wheel lowest peers

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)" -e ".[dev]"
	touch $@

quickstart: install
	$(BIN)/python cli.py fit --config configs/quickstart.yaml

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4

# Drives the labelling page in Chromium, which must be on PATH or named in CHROMIUM.
test-page: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m page

# Installs a bundle's requirements into a new environment outside the checkout, and runs it there.
test-bundle: install
	$(BIN)/python -m pytest -m bundle

# Installs llama.cpp from conda-forge into .tools, starts its server on loopback, and tests against it.
test-llama: install
	$(BIN)/python -m pytest -m llama

# Runs the README's commands as they stand, on real models and the real sample.
test-readme: install
	$(BIN)/python -m pytest -m readme

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# Installs the lowest version that pyproject.toml allows of each direct dependency, and runs the smoke tests on those.
lowest: install
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e ".[cluster,corpus,dashboard,hub,images]" "pytest>=8" "hypothesis>=6.100"
	.venv-lowest/bin/python -m pytest tests/test_smoke.py

# The peers need other versions of transformers than textpare and than each other. So they get two environments of their
# own, which borrow torch from .venv. ASReview gets a third.
peers: install
	$(BIN)/python -m pip install --quiet cleanlab
	for name in peers setfit; do \
	  $(PYTHON) -m venv .venv-$$name; \
	  $(BIN)/python -c "import site; print(site.getsitepackages()[0])" > $$(echo .venv-$$name/lib/*/site-packages)/shared.pth; \
	done
	.venv-peers/bin/python -m pip install --quiet --no-warn-conflicts "fasttext>=0.9.3" "model2vec[train,distill]>=0.13" "kernels<0.11"
	.venv-setfit/bin/python -m pip install --quiet --no-warn-conflicts setfit "transformers<5" "sentence-transformers<6" "kernels<0.11"
	$(PYTHON) -m venv .venv-asreview
	.venv-asreview/bin/python -m pip install --quiet "asreview>=3"

# Builds the wheel and checks it from outside the checkout. mypy and import-linter need the installed layout.
wheel: install
	$(BIN)/python .ci/check_wheel.py
