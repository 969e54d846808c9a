# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer, keeping its corpus and any failing input in
# $(BUILD)/fuzz. FUZZERS picks some by name.
FUZZ_SECONDS ?= 60
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

.PHONY: fuzz fuzz-run
fuzz:
	$(MAKE) CC=clang BUILD=$(BUILD)/fuzz SANITIZE=address,undefined CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz-run

fuzz-run: $(FUZZERS:%=fuzz-run-%)
fuzz-run-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$(BUILD)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/fuzz_$*.dict)) $(BUILD)/corpus/$* $(wildcard tests/fuzz/$*/)

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/support.a $(BUILD)/obj/server.a
	$(LINK) -fsanitize=fuzzer $^ $(SERVER_LIBS) $(call package_libs,check) -o $@

$(BUILD)/fuzz_calls $(BUILD)/fuzz_replies: $(BUILD)/%: $(BUILD)/obj/tests/fuzz/%.o \
		$(BUILD)/obj/tests/support/messages.o $(BUILD)/lib/libaugd.a
	$(LINK) -fsanitize=fuzzer $^ $(CLIENT_LIBS) -o $@
