# SPDX-License-Identifier: GPL-2.0-only
# What is too slow for CI. SOAK_ARGS passes options: see `python3 -m soak --help`.

.PHONY: soak soak-tests soak-mix

# One after another, and the second whatever the first has found.
soak:
	$(Q)$(MAKE) soak-tests; tests=$$?; $(MAKE) soak-mix && exit $$tests

soak-tests: $(BUILD)/kvmsched lab-tools deps-test
	$(call pytest,long)

soak-mix: $(BUILD)/kvmsched lab-tools
	$(Q)$(PYTHON) -m soak --output $(BUILD)/soak $(SOAK_ARGS)
