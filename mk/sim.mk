# SPDX-License-Identifier: GPL-2.0-only
# The simulator as a program, without sanitizers. It needs no BPF, so a change to the core is quick
# to try. simulate-lines is the same, but slower, and also counts writes to shared cache lines.

TEST_FLAGS += -I.

SIM         := $(BUILD)/sim
SIM_FLAGS   := $(HOST_FLAGS) $(TEST_FLAGS) -O2 -g -ffunction-sections
# The linker drops what the simulator does not call, and so whatever that would need.
SIM_PRODUCT := $(addprefix src/,numa/preferred.c backend/scx/places.c \
	       backend/scx/trace_file.c base/cpus.c base/text.c config/config.c \
	       daemon/reservations.c report/daemon_json.c report/wire.c \
	       stats/names.c tinyvm/histogram.c)
SIM_SOURCES := $(SIM_PRODUCT) $(filter-out tests/sim/test_% tests/sim/harness.c, \
	       $(call files,tests/sim,*.c))
SIM_OBJECTS := $(SIM_SOURCES:%.c=$(SIM)/%.o)
SIM_CORE    := $(SIM)/tests/sim/callbacks.o
SIM_WATCHED := $(SIM)/watched-callbacks.o

$(call lax_among,$(SIM_OBJECTS) $(SIM_WATCHED)): FORCE

$(SIM_OBJECTS): $(SIM)/%.o: %.c $(BUILD)/config.mk
	$(call say,CC-SIM,$<) $(call compile,$(CC) $(SIM_FLAGS))

$(SIM_WATCHED): tests/sim/callbacks.c $(BUILD)/config.mk
	$(call say,CC-SIM,$<) $(call compile,$(CLANG) $(SIM_FLAGS) -fsanitize=thread \
		-fno-sanitize-thread-func-entry-exit)

# hunt/tune.py writes that header, which hides the core's own.
$(BUILD)/tune/callbacks.o: tests/sim/callbacks.c $(BUILD)/tune/sched/tuning.h
	$(call say,CC-SIM,$<) $(CC) -I$(@D) $(SIM_FLAGS) -c $< -o $@

$(BUILD)/simulate: $(SIM_OBJECTS)
$(BUILD)/tune/simulate: $(filter-out $(SIM_CORE),$(SIM_OBJECTS)) $(BUILD)/tune/callbacks.o
$(BUILD)/simulate-lines: $(filter-out $(SIM_CORE),$(SIM_OBJECTS)) $(SIM_WATCHED)
$(BUILD)/simulate $(BUILD)/simulate-lines $(BUILD)/tune/simulate:
	$(call say,LINK,$@) $(CC) -Wl,--gc-sections $^ $(DEP_LIBS) -lm -o $@

-include $(SIM_OBJECTS:.o=.d) $(SIM_WATCHED:.o=.d)

PYTEST_DIRS += tests/why
lab-test: $(BUILD)/simulate $(BUILD)/simulate-lines
