# The kernels are written once and compiled once for each instruction set.
CPU_LEVELS := baseline $(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m)),avx2 avx512)
CPU_FLAGS_avx2 := -march=x86-64-v3
CPU_FLAGS_avx512 := -march=x86-64-v4 -mprefer-vector-width=512
KERNEL_SOURCES := $(wildcard server/cpu/kernels/*.c)

define kernel_rules
SERVER_OBJECTS += $(KERNEL_SOURCES:%.c=$(BUILD)/obj/%.$(1).o)
$(BUILD)/obj/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) -O3 $(CPU_FLAGS_$(1)) -c $$< -o $$@
endef
$(foreach level,$(CPU_LEVELS),$(eval $(call kernel_rules,$(level))))
