# Only at this level does gcc shuffle whole vectors of interleaved channels.
$(BUILD)/obj/client/gather.o: OBJECT_FLAGS := -O3

$(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(BUILD)/lib/libaugd.so
	@mkdir -p $(@D)
	$(LINK) $< -L$(BUILD)/lib -laugd -Wl,-rpath,'$$ORIGIN/../lib' -o $@

.PHONY: demo examples
examples: $(BUILD)/examples/augment
test-python: examples

demo: $(BUILD)/bin/augd $(BUILD)/bin/augctl
	$(BUILD)/bin/augctl preview --local --recipe client/examples/recipe.json --output $(BUILD)/demo.png --overwrite
