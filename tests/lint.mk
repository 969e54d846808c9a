C_FILES = $(shell find proto server client shaders tests -name '*.[ch]')
# The CPU kernels are checked at each instruction set.
TIDY_TARGETS = $(addprefix tidy/,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-format lint-python format
lint: lint-format lint-python $(TIDY_TARGETS)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

tidy = clang-tidy --quiet $(1) -- $(SOURCE_FLAGS) $(WARNINGS) $(2)
tidy/%.c: shaders
	@$(call tidy,$*.c,$(PYTHON_FLAGS))
tidy/server/cpu/kernels/%.c:
	@$(foreach level,$(CPU_LEVELS),$(call tidy,server/cpu/kernels/$*.c,$(CPU_FLAGS_$(level))) &&) true

format:
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format .
