# `make` builds the programs and libraries into $(BUILD); docs/development.md lists the other targets.
VERSION := 0.1.0
BUILD ?= build
VENV ?= .venv
PYTHON := $(VENV)/bin/python

# Looked up on use, so that `make setup all` sees what setup has just installed.
package_flags = $(shell pkg-config --cflags $(1))
package_libs = $(shell pkg-config --libs $(1))
MSGPACK = $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
CLIENT_PACKAGES = $(MSGPACK) openssl
SERVER_PACKAGES = $(CLIENT_PACKAGES) libuv jansson libjpeg spng libwebp libsystemd libmicrohttpd vulkan
CLI_PACKAGES = $(CLIENT_PACKAGES) jansson spng

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
# Exact bytes on every machine: a fused multiply-add rounds differently.
EXACT_MATHS := -ffp-contract=off -fno-trapping-math -fno-math-errno
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -DAUGD_VERSION='"$(VERSION)"' -I. -Iclient -idirafter proto -I$(BUILD)/generated \
	$(call package_flags,$(SERVER_PACKAGES))
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) $(if $(WERROR),-Werror) $(EXACT_MATHS) \
	$(SANITIZER_FLAGS) -pthread -fPIC -fvisibility=hidden -MMD -MP
LINK = $(CC) $(CFLAGS) $(LDFLAGS) $(SANITIZER_FLAGS) -pthread -Wl,--as-needed

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
PROTO_OBJECTS := $(call objects,$(wildcard proto/*.c))
CLIENT_OBJECTS := $(call objects,$(wildcard client/*.c)) $(PROTO_OBJECTS)
SERVER_OBJECTS := $(call objects,$(filter-out server/main.c,$(wildcard server/*.c server/*/*.c))) $(PROTO_OBJECTS)
CLI_OBJECTS := $(call objects,$(wildcard client/cli/*.c))
SERVER_LIBS = $(call package_libs,$(SERVER_PACKAGES)) -lm
CLIENT_LIBS = $(call package_libs,$(CLIENT_PACKAGES))
SONAME := libaugd.so.0

.PHONY: all clean
all: $(BUILD)/bin/augd $(BUILD)/bin/augctl $(BUILD)/lib/libaugd.so $(BUILD)/lib/libaugd.a

include $(wildcard server/*/*.mk shaders/*.mk client/*/*.mk tests/*.mk tests/*/*.mk deploy/*.mk)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(OBJECT_FLAGS) -c $< -o $@

$(BUILD)/lib/libaugd.a: $(CLIENT_OBJECTS)
$(BUILD)/obj/server.a: $(SERVER_OBJECTS)
$(BUILD)/lib/libaugd.a $(BUILD)/obj/server.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/lib/libaugd.so: $(CLIENT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME) $^ $(CLIENT_LIBS) -o $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/bin/augd: $(BUILD)/obj/server/main.o $(BUILD)/obj/server.a
	@mkdir -p $(@D)
	$(LINK) $^ $(SERVER_LIBS) -o $@

$(BUILD)/bin/augctl: $(CLI_OBJECTS) $(BUILD)/lib/libaugd.a
	@mkdir -p $(@D)
	$(LINK) $^ $(call package_libs,$(CLI_PACKAGES)) -lm -o $@

clean:
	rm -rf $(BUILD)

.SECONDARY:
.DELETE_ON_ERROR:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
