PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
OPTIONAL := ort-web-wasm ort-web-webgl ort-web-webgpu acl-neon acl-cl openvino opencv jax-cpu litert
DEBIAN := chromium $(if $(shell command -v npm),,nodejs npm) $(if $(filter aarch64,$(shell uname -m)),g++,g++-aarch64-linux-gnu qemu-user)

export ORT_DISABLE_TELEMETRY := 1

.PHONY: setup setup-all system-packages run test test-all lint smoke docs

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

.venv/extras: .venv/ready
	$(PIP) --editable '.[dev,openvino,opencv,jax,litert,example]'
	touch $@

setup-all: .venv/extras system-packages
	.ci/actionlint
	$(BIN)/convfuzz backends --setup $(OPTIONAL)

system-packages:
	.ci/debian-packages $(DEBIAN)

# Status 1 means new defects, which depend on the processor. The campaign ran, so make succeeds.
run: setup
	$(BIN)/convfuzz run --seed 1 --cases 20000 || [ $$? = 1 ]

test: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

# The next two need `make setup-all`.
test-all: setup
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m extras

smoke: setup
	.ci/smoke

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	.ci/mypy
	.ci/layers

docs: setup
	$(BIN)/python docs/generate_defects.py
