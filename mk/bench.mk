# SPDX-License-Identifier: GPL-2.0-only
# The demo and the benchmarks. BENCH_ARGS passes options: see `python3 -m bench --help`.

SCENARIO ?= scatter spin undercommit shares vhost idle-hint affinity observe

.PHONY: demo bench

demo: $(BUILD)/kvmsched lab-tools
	$(Q)$(PYTHON) -m bench --output $(BUILD)/bench $(BENCH_ARGS) demo

bench: $(BUILD)/kvmsched lab-tools
	$(Q)$(PYTHON) -m bench --output $(BUILD)/bench $(BENCH_ARGS) $(SCENARIO)
