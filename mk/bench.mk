# SPDX-License-Identifier: GPL-2.0-only
# The demo and the benchmarks. BENCH_ARGS passes options: see `python3 -m bench --help`.

# The longest first, as they run side by side.
SCENARIO ?= peers-2x peers-4x everyday idle-hint spin matrix undercommit mixed-loads mixed \
	    matrix-like mixed-like mixed-sizes costs overhead scatter vhost disks host-tasks \
	    affinity numa promises shares no-pause-exits capacity spare kinds pool governor \
	    applications observe history
BENCH = $(PYTHON) -m bench --output $(BUILD)/bench $(BENCH_ARGS)

.PHONY: demo bench bench-real

demo: $(BUILD)/kvmsched lab-tools
	$(Q)$(BENCH) demo

bench: $(BUILD)/kvmsched lab-tools deps-bench
	$(Q)$(BENCH) $(SCENARIO)

# The same at full size, on the CPUS of this machine.
bench-real: $(BUILD)/kvmsched lab-tools deps-bench
	$(if $(CPUS),,$(error name the CPUs for guests, as in 'make bench-real CPUS=2-15'))
	$(Q)scripts/install-deps real-bench
	$(Q)KVMSCHED_REAL_HOST=$(CPUS) $(BENCH) --full $(SCENARIO)
