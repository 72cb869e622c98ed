# SPDX-License-Identifier: GPL-2.0-only
# Programs that run inside the lab. All that can be are static, so any libc may build them.

LAB_BIN := $(BUILD)/lab/bin
LAB_SOURCES := lab/agent.c $(wildcard bench/workloads/*.c tests/vm/tools/*.c)
LAB_HEADERS := $(wildcard bench/workloads/*.h tests/vm/tools/*.h) lab/lockstep/burn.h \
	       lab/lockstep/moves.h src/tinyvm/burn.h
LAB_LINKAGE := -static
LAB_LINK = mkdir -p $(@D) && $(CC) $(CFLAGS) -I. $(LAB_LINKAGE) -pthread -s -o $@ $< -lm

.PHONY: lab-tools lab-boots

lab-tools: $(addprefix $(LAB_BIN)/,$(basename $(notdir $(LAB_SOURCES))) no-pause-exits.so)

$(LAB_BIN)/linpack: LAB_LINKAGE :=
$(LAB_BIN)/%.so: LAB_LINKAGE := -shared -fPIC

$(LAB_BIN)/%.so: lab/%.c
	$(call say,CC,$<) $(LAB_LINK)

$(LAB_BIN)/%: lab/%.c
	$(call say,CC,$<) $(LAB_LINK)

$(LAB_BIN)/%: bench/workloads/%.c $(LAB_HEADERS)
	$(call say,CC,$<) $(LAB_LINK)

$(LAB_BIN)/%: tests/vm/tools/%.c $(LAB_HEADERS)
	$(call say,CC,$<) $(LAB_LINK)

# tinyvm's monitor and guest are those of `kvmsched selftest`.
$(LAB_BIN)/tinyvm: tests/vm/tools/tinyvm.c $(wildcard src/tinyvm/*.[ch])
	$(call say,CC,$<) $(LAB_LINK) -D_GNU_SOURCE -Isrc $(filter src/%.c,$^)

lab-boots: lab-tools
	python3 -m lab boots 20

# Debian's kernels lack core scheduling, and its 6.12 lacks sched_ext, so these build their own.
.PHONY: test-6.12 test-core-sched deps-kernel
test-6.12 test-core-sched: $(BUILD)/kvmsched lab-tools deps-test deps-kernel

deps-kernel:
	$(Q)scripts/install-deps kernel

test-6.12:
	$(Q)KVMSCHED_OLDER_KERNELS=6.12-scx $(PYTHON) -m pytest tests/vm/test_kernels.py -k 6.12

test-core-sched:
	$(Q)$(PYTHON) -m pytest -n auto --dist loadgroup tests/vm/test_core_sched.py \
		tests/vm/test_selftest.py -k 'test_core_sched or core_scheduling' $(PYTEST_ARGS)

# tinyvm has a twin for arm64.
ARM64_TOOLS := $(addprefix $(BUILD)/arm64/lab/bin/,agent cputime tinyvm)

$(BUILD)/arm64/lab/bin/agent: lab/agent.c
$(BUILD)/arm64/lab/bin/cputime: bench/workloads/cputime.c
$(BUILD)/arm64/lab/bin/tinyvm: tests/vm/tools/arm64/tinyvm.c
$(ARM64_TOOLS): CC := aarch64-linux-gnu-gcc
$(ARM64_TOOLS): | deps-arm64
	$(call say,CC,$<) $(LAB_LINK)

.PHONY: test-arm64
test-arm64: arm64 $(ARM64_TOOLS) deps-lab deps-test
	$(Q)$(PYTHON) -m pytest tests/vm/test_arm64.py tests/vm/test_selftest_arm64.py $(PYTEST_ARGS)
