PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
UNITDIR ?= $(PREFIX)/lib/systemd/system

# Replaces @NAME@ with the value of each variable named.
fill_in = sed $(foreach name,$(1),-e 's|@$(name)@|$($(name))|')

$(BUILD)/man/augd.1: SUMMARY := image augmentation server
$(BUILD)/man/augctl.1: SUMMARY := use and watch an augd server
$(BUILD)/man/%.1: $(BUILD)/bin/% deploy/manual.sh
	@mkdir -p $(@D)
	deploy/manual.sh $< '$(SUMMARY)' > $@

.PHONY: install deb check-ray
install: all $(BUILD)/man/augd.1 $(BUILD)/man/augctl.1
	install -D -t $(DESTDIR)$(BINDIR) $(BUILD)/bin/augd $(BUILD)/bin/augctl
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR)/augd client/augd.h $(wildcard proto/augd_*.h)
	install -D -m 644 $(BUILD)/lib/$(SONAME) $(DESTDIR)$(LIBDIR)/libaugd.so.$(VERSION)
	ln -sf libaugd.so.$(VERSION) $(DESTDIR)$(LIBDIR)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libaugd.so
	$(call fill_in,INCLUDEDIR LIBDIR VERSION) deploy/augd.pc.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/augd.pc
	$(call fill_in,BINDIR) deploy/systemd/augd.service.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(UNITDIR)/augd.service
	install -m 644 deploy/systemd/augd.socket $(DESTDIR)$(UNITDIR)
	install -D -m 644 deploy/systemd/augd.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/augd.conf
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man1 $(BUILD)/man/*.1
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/augd $(wildcard docs/*.md)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/augd/examples deploy/haproxy.cfg deploy/ray_example.py \
		$(wildcard client/examples/*.*)

DEB_ROOT = $(BUILD)/deb/debian/augd
deb: all
	rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) install DESTDIR=$(DEB_ROOT) PREFIX=/usr UNITDIR=/lib/systemd/system \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH)
	deploy/debian/package.sh $(DEB_ROOT) $(VERSION) $(BUILD)

# Ray is large, so it has a folder of its own. It runs in a network namespace that holds only loopback.
check-ray: python
	test -d $(BUILD)/ray || $(PYTHON) -m pip install --quiet --target $(BUILD)/ray 'ray[data]'
	PYTHONPATH=$(abspath $(BUILD)/python):$(abspath $(BUILD)/ray):$(CURDIR)/deploy unshare --net --map-root-user \
		sh -c 'ip link set lo up && $(PYTHON) -m pytest -q tests/python/check_ray.py'
