PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
BENCH := .venv/.bench

.PHONY: demo test test-quick lint install wheel-check bench-step bench-qnet bench-inference bench-accelerator accelerator-check

demo: $(READY)
	$(BIN)/python -m magjax.demo

test: $(READY)
	$(BIN)/python -m pytest -n logical --maxprocesses=4 --dist=loadfile

test-quick: $(READY)
	$(BIN)/python -m pytest -n logical --maxprocesses=4 --dist=loadfile -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(READY)

wheel-check: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" bash .ci/wheel

bench-step: $(BENCH)
	@$(BIN)/python -m benchmarks.step mag $(FLAGS)

bench-qnet: $(BENCH)
	@$(BIN)/python -m benchmarks.step qnet $(FLAGS)

accelerator-check: $(READY)
	@$(BIN)/python -m benchmarks.accelerator $(FLAGS)

bench-inference: $(BENCH)
	@$(BIN)/python -m benchmarks.inference $(FLAGS)

# Every figure of docs/performance.md that needs a GPU. Install the cuda extra first.
bench-accelerator: $(BENCH)
	for dtype in float32 bfloat16; do for run in "mag --batch=1" "mag --batch=16" "qnet --batch=128"; do \
	  $(BIN)/python -m benchmarks.step $$run --dtype=$$dtype --rounds=20 || exit; done; done
	$(BIN)/python -m benchmarks.unet
	$(BIN)/python -m benchmarks.inputs $(PHOTOS)

$(BENCH): $(READY)
	$(BIN)/pip install --quiet -e '.[bench]'
	touch $@

# uv installs in seconds what takes pip minutes.
$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.txt
	touch $@
