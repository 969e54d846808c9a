# `make python` leaves the importable package, daemon included, in $(BUILD)/python.
PYTHON_PACKAGE := $(BUILD)/python/augd
PYTHON_SOURCES := $(wildcard $(addprefix client/python/augd/,*.py *.pyi py.typed */*.py))
PYTHON_OBJECTS := $(call objects,$(wildcard client/python/native/*.c))
PYTHON_FLAGS = -isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: python
python: $(PYTHON_SOURCES:client/python/%=$(BUILD)/python/%) $(PYTHON_PACKAGE)/_native.abi3.so \
	$(PYTHON_PACKAGE)/bin/augd

$(PYTHON_OBJECTS): OBJECT_FLAGS = $(PYTHON_FLAGS)

$(PYTHON_PACKAGE)/_native.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/lib/libaugd.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL $^ $(CLIENT_LIBS) -o $@

$(PYTHON_PACKAGE)/bin/augd: $(BUILD)/bin/augd
	@install -D $< $@

$(PYTHON_PACKAGE)/%: client/python/augd/%
	@install -D -m 644 $< $@

# Slow, since it builds everything twice.
.PHONY: test-install
test-install:
	tests/python/installed.sh $(PYTHON)
