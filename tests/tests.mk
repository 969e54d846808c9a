# Every tests/unit/test_*.c and tests/e2e/test_*.c is a libcheck program that defines test_suite().
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c tests/e2e/test_*.c))

$(BUILD)/obj/support.a: $(call objects,$(wildcard tests/support/*.c))
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/obj/support.a $(BUILD)/obj/server.a $(BUILD)/lib/libaugd.a
	@mkdir -p $(@D)
	$(LINK) $^ $(SERVER_LIBS) $(call package_libs,check) -o $@

# In the environment, so that it reaches the daemons that tests start.
export TSAN_OPTIONS += suppressions='$(CURDIR)/tests/support/tsan_suppressions.txt'

.PHONY: test test-programs test-c test-python
test: test-c test-python

test-programs: all $(C_TESTS)

test-c: test-programs
	@failed=0; for program in $(C_TESTS); do AUGD_BUILD=$(BUILD) $$program || failed=1; done; exit $$failed

test-python: all python
	AUGD_BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python $(PYTHON) -m pytest -q tests/python $(PYTEST_FLAGS)
