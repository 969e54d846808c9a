# Too long or too sensitive to other load for `make test`.
SOAK_SECONDS ?= 600
SOAK_CLIENTS ?= 256
SOAK_ENGINE ?= cpu
FAIRNESS_SECONDS ?= 3

.PHONY: soak fairness
soak: $(BUILD)/bin/augd $(BUILD)/tests/load/soak
	AUGD_BUILD=$(BUILD) SOAK_SECONDS=$(SOAK_SECONDS) SOAK_CLIENTS=$(SOAK_CLIENTS) SOAK_ENGINE=$(SOAK_ENGINE) \
		$(BUILD)/tests/load/soak

fairness: $(BUILD)/bin/augd $(BUILD)/tests/load/fairness
	AUGD_BUILD=$(BUILD) FAIRNESS_SECONDS=$(FAIRNESS_SECONDS) $(BUILD)/tests/load/fairness
