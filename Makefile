PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint

demo: .venv-demo/ready
	.venv-demo/$(BIN)/edgefsl demo

# Many tests wait for a server or a camera, so two at a time halve the wait.
test: .venv/ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/ready
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check .
	.venv/$(BIN)/mypy
	.venv/$(BIN)/lint-imports --no-cache

# The demo has its own environment, so that it does not wait for torch.
.venv-demo/ready: WHAT = .
.venv/ready: WHAT = .[dev]

# A server may lack the graphics libraries that OpenCV's window needs. Everything but --show works without them.
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/$(BIN)/python -m pip install --quiet --editable '$(WHAT)'
	$*/$(BIN)/python -c 'import cv2' 2>/dev/null || { \
		$*/$(BIN)/python -m pip uninstall --quiet --yes opencv-python opencv-python-headless && \
		$*/$(BIN)/python -m pip install --quiet opencv-python-headless; }
	touch $@
