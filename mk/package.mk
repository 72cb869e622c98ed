# SPDX-License-Identifier: GPL-2.0-only
# The Debian and RPM packages, the container image, and the cross build for arm64.

PACKAGE_INPUTS := Makefile README.md CHANGELOG.md LICENSE \
		  $(wildcard mk/*.mk scripts/* lab/*.py man/* docs/* rpm/*) \
		  $(shell find src data -type f)

DEB_STAGE  := $(BUILD)/deb
DEB_INPUTS := $(PACKAGE_INPUTS) $(filter-out debian/source,$(call files,debian,*))
RPM_STAGE  := $(BUILD)/rpm

.PHONY: deb rpm image arm64

ifeq ($(ARCH)$(SYSROOT),arm64)
deb: deps-arm64
	$(call for_arm64,deb)
else
deb: $(DEB_STAGE)/built
endif

# In a copy, since dpkg-buildpackage cleans its tree and writes beside it. It cannot check the
# build's dependencies: scripts/configure may build libbpf without installing it.
$(DEB_STAGE)/built: $(DEB_INPUTS) | deps-deb
	$(Q)rm -rf $(DEB_STAGE) $(BUILD)/kvmsched_*.deb && mkdir -p $(DEB_STAGE)/kvmsched
	$(Q)cp --parents $(DEB_INPUTS) $(DEB_STAGE)/kvmsched
	$(call say,DEB,$(BUILD)/kvmsched_$(VERSION)_*.deb) cd $(DEB_STAGE)/kvmsched && \
		env -u MAKEFLAGS -u MAKELEVEL -u BUILD DEB_BUILD_OPTIONS="$$DEB_BUILD_OPTIONS noautodbgsym" \
		dpkg-buildpackage --build=binary --no-sign --no-check-builddeps \
		$(addprefix --host-arch=,$(DEB_HOST_ARCH)) >../log 2>&1 || { cat ../log; exit 1; }
	$(Q)cp $(DEB_STAGE)/kvmsched_$(VERSION)_*.deb $(BUILD) && touch $@

rpm: $(RPM_STAGE)/built

# scripts/configure has checked the build's dependencies, also where rpm does not manage the system.
$(RPM_STAGE)/built: $(PACKAGE_INPUTS) | deps-rpm
	$(Q)rm -rf $(RPM_STAGE) $(BUILD)/kvmsched-*.rpm && mkdir -p $(RPM_STAGE)/SOURCES
	$(Q)tar --create --gzip --file $(RPM_STAGE)/SOURCES/kvmsched-$(VERSION).tar.gz \
		--transform 's|^|kvmsched-$(VERSION)/|' $(PACKAGE_INPUTS)
	$(call say,RPM,$(BUILD)/kvmsched-$(VERSION)-*.rpm) env -u MAKEFLAGS -u MAKELEVEL -u BUILD \
		rpmbuild -bb --nodeps --define '_topdir $(abspath $(RPM_STAGE))' \
		--define 'debug_package %{nil}' rpm/kvmsched.spec >$(RPM_STAGE)/log 2>&1 || \
		{ cat $(RPM_STAGE)/log; exit 1; }
	$(Q)cp $(RPM_STAGE)/RPMS/*/kvmsched-$(VERSION)-*.rpm $(BUILD) && touch $@

lab-test: deb deps-package-test

# From this machine's own release, to match the C library of its cross compiler.
ARM64_LIBRARIES := libbpf-dev libelf-dev zlib1g-dev libinih-dev libjansson-dev libmicrohttpd-dev \
		   libexpat1-dev libncurses-dev libsqlite3-dev libsystemd-dev

define for_arm64
+$(Q). /etc/os-release && \
sysroot=$$($(PYTHON) -m lab.debian sysroot "$$VERSION_CODENAME" arm64 $(ARM64_LIBRARIES)) && \
$(MAKE) $(1) BUILD=$(BUILD)/arm64 DEB_HOST_ARCH=arm64 SYSROOT="$$sysroot" \
	CC="aarch64-linux-gnu-gcc --sysroot=$$sysroot"
endef

arm64: deps-arm64
	$(call for_arm64,all)

image: $(BUILD)/kvmsched-$(VERSION).oci.tar

$(BUILD)/kvmsched-$(VERSION).oci.tar: $(BUILD)/kvmsched scripts/make-image
	$(call say,IMAGE,$@) scripts/make-image $< $(VERSION) $@

# It needs etcd, kube-apiserver and kubectl on the PATH.
.PHONY: test-kubernetes
test-kubernetes: deps-test
	$(Q)$(PYTHON) -m pytest tests/cli/test_manifests.py $(PYTEST_ARGS)
