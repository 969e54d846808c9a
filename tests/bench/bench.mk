# docs/performance.md describes the benchmarks.
BENCH_PYTHON = AUGD_BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python $(PYTHON)

$(BUILD)/bench/libjpeg_rate: $(BUILD)/obj/tests/bench/libjpeg_rate.o
	@mkdir -p $(@D)
	$(LINK) $^ $(call package_libs,libjpeg) -o $@

.PHONY: bench check-files
bench: all python $(BUILD)/bench/libjpeg_rate
	$(if $(PHOTOS),,$(error Name a folder of JPEG photos: make bench PHOTOS=folder))
	@$(BENCH_PYTHON) tests/bench/bench.py "$(PHOTOS)" $(BENCH_FLAGS)

check-files: python
	$(if $(FILES),,$(error Name a folder of images: make check-files FILES=folder))
	@$(BENCH_PYTHON) tests/python/compare_with_pillow.py "$(FILES)"
