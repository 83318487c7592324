PYTHON := .venv/bin/python

.PHONY: setup quick test test-all scenario story dist demo locks verify-default verify-arm verify-kernels verify-fallback docs

# Fill .venv; returns at once when it is up to date. To choose its Python: make setup GB10_PYTHON=python3.13
setup:
	@scripts/setup.sh

# Linters and unit tests; needs no root.
quick: setup
	@$(PYTHON) -m scripts.run_tests quick

# The quick part and the Molecule scenarios: install, third node, upgrade, and one start of the real engine.
test: setup
	@$(PYTHON) -m scripts.run_tests main

# That, and the stories in tests/integration, except those in slow/.
test-all: setup
	@$(PYTHON) -m scripts.run_tests all

# One Molecule scenario: make scenario NAME=default
scenario: setup
	@$(PYTHON) -m scripts.run_tests scenario "$(NAME)"

# One file of tests/integration, or one test of it: make story NAME=growth, or NAME=growth::test_...
story: setup
	@$(PYTHON) -m scripts.run_tests story "$(NAME)"

# Build the sdist, the wheel and the Galaxy tarball into dist/.
dist: setup
	@$(PYTHON) -m scripts.dist

# Boot a lab pair, provision it and ask the model a question.
demo: setup
	@$(PYTHON) -m scripts.demo

# Resolve the shipped locks and the development constraints again.
locks: setup
	@scripts/locks.sh

# Try the default lock and serve arguments against the real vLLM.
verify-default: setup
	@tests/upstream/verify-default.sh

# Install, check and rehearse the default lock as aarch64 code, under qemu-user.
verify-arm: setup
	@tests/upstream/verify-arm.sh

# Judge real aarch64 wheels of vLLM.
verify-kernels: setup
	@tests/upstream/verify-kernels.sh

# Apply the CUTLASS FP8 fallback to real wheels of vLLM.
verify-fallback: setup
	@tests/upstream/verify-fallback.sh

# Write docs/reference/variables.md and roles/*/README.md from the roles' argument specs.
docs: setup
	@$(PYTHON) -m scripts.generate_docs
