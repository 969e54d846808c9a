# Only at this level does gcc shuffle whole vectors of interleaved channels.
$(BUILD)/obj/client/gather.o: OBJECT_FLAGS := -O3
