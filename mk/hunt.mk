# SPDX-License-Identifier: GPL-2.0-only
# The search for hosts on which kvmsched loses, and the program that puts such a host on the lab.

TENANTS := tests/vm/tools/tenants
TENANTS_HEADERS := $(wildcard $(TENANTS)/*.h src/tinyvm/*.h) bench/workloads/program.h

# Guests run a copy of this code in kernel mode, with interrupts on and without any data of ours.
$(BUILD)/lab/actor.o: $(TENANTS)/actor.c $(TENANTS_HEADERS)
	$(call say,CC,$<) mkdir -p $(@D) && $(CC) $(CFLAGS) -Isrc -O2 -mno-red-zone \
		-mgeneral-regs-only -fno-jump-tables -fno-stack-protector -c -o $@ $<

$(BUILD)/lab/bin/tenants: $(filter-out %/actor.c,$(wildcard $(TENANTS)/*.c src/tinyvm/*.c)) \
			  $(BUILD)/lab/actor.o $(TENANTS_HEADERS)
	$(call say,LINK,$@) $(LAB_LINK) -D_GNU_SOURCE -Isrc $(filter-out $< %.h,$^)

lab-tools: $(BUILD)/lab/bin/tenants

.PHONY: hunt
hunt: $(BUILD)/simulate $(BUILD)/kvmsched lab-tools
	$(Q)$(PYTHON) -m hunt search $(if $(SEED),--seed $(SEED)) $(HUNT_ARGS)

lab-test: $(BUILD)/simulate $(BUILD)/rejudge

$(BUILD)/rejudge: tests/vm/rejudge.c $(addprefix $(BUILD)/obj/src/,$(addsuffix .o,base/text \
		  $(addprefix stats/,interval paired speed trial vm) \
		  $(addprefix report/,trial trial_json trial_words)))
	$(call say,LINK,$@) $(CC) $(HOST_FLAGS) $(CFLAGS) $(WERROR) $^ $(HOST_LIBS) -o $@

# Compares the verdicts of `kvmsched trial` with what guests measure. docs/trial-check.md has more.
.PHONY: check-trial
check-trial: $(BUILD)/rejudge $(BUILD)/kvmsched lab-tools
	$(Q)$(PYTHON) -m hunt.check_trial $(CHECK_ARGS)
