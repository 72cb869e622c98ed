# SPDX-License-Identifier: GPL-2.0-only
# Installation. Nothing goes outside PREFIX, so the files for /etc are left among the examples.

BINDIR  ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
MANDIR  ?= $(DATADIR)/man
DOCDIR  ?= $(DATADIR)/doc/kvmsched

COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions

UNITS := $(wildcard data/systemd/*.service)

# Calls $(1) with each list of files, their folder and their mode.
define for_each_installed
$(call $(1),$(BUILD)/kvmsched,$(BINDIR),755)
$(call $(1),$(UNITS),$(UNITDIR),644)
$(call $(1),data/tmpfiles/kvmsched.conf,$(PREFIX)/lib/tmpfiles.d,644)
$(call $(1),man/kvmsched.8,$(MANDIR)/man8,644)
$(call $(1),man/kvmsched.conf.5,$(MANDIR)/man5,644)
$(call $(1),data/completion/kvmsched,$(COMPLETIONDIR),644)
$(call $(1),README.md CHANGELOG.md,$(DOCDIR),644)
$(call $(1),$(wildcard docs/*.md docs/*.svg),$(DOCDIR)/docs,644)
$(call $(1),data/kvmsched.conf,$(DOCDIR)/data,644)
$(call $(1),$(wildcard data/grafana/*),$(DOCDIR)/data/grafana,644)
$(call $(1),$(wildcard data/prometheus/*),$(DOCDIR)/data/prometheus,644)
$(call $(1),$(wildcard data/kubernetes/*),$(DOCDIR)/data/kubernetes,644)
$(call $(1),data/etc/kvmsched.conf data/etc/default/kvmsched,$(DOCDIR)/examples,644)
endef

install_files = $(call say,INSTALL,$(DESTDIR)$(2)) install -D -m $(3) -t '$(DESTDIR)$(2)' $(1)
remove_files  = $(Q)rm -f $(foreach file,$(notdir $(1)),'$(DESTDIR)$(2)/$(file)')

.PHONY: install uninstall lint-package

install: $(BUILD)/kvmsched
	$(call for_each_installed,install_files)
	$(Q)cd '$(DESTDIR)$(UNITDIR)' && sed -i 's|@BINDIR@|$(BINDIR)|' $(notdir $(UNITS))

uninstall:
	$(call for_each_installed,remove_files)
	$(Q)[ ! -d '$(DESTDIR)$(DOCDIR)' ] || find '$(DESTDIR)$(DOCDIR)' -type d -empty -delete

lint: lint-package
lint-package: | deps-test
	$(call say,LINT,package) shellcheck data/completion/kvmsched debian/*.prerm debian/*.post*
