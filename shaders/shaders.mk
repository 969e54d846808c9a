# Each shaders/NAME.comp becomes the array NAME_spirv in $(BUILD)/generated/spirv/NAME.h.
SHADER_HEADERS := $(patsubst shaders/%.comp,$(BUILD)/generated/spirv/%.h,$(wildcard shaders/*.comp))

$(BUILD)/generated/spirv/%.h: shaders/%.comp $(wildcard shaders/*.h shaders/*.glsl)
	@mkdir -p $(@D)
	glslangValidator --quiet --target-env vulkan1.2 -g0 -I. --vn $*_spirv $< -o $@

.PHONY: shaders
shaders: $(SHADER_HEADERS)
$(BUILD)/obj/server/vulkan/pipelines.o: $(SHADER_HEADERS)
