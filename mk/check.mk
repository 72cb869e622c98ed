# SPDX-License-Identifier: GPL-2.0-only
# Linters and tests.

.PHONY: test unit lab-test lint format

# One after another: the lab tests measure time, and want the machine to themselves.
test:
	$(Q)$(MAKE) lint
	$(Q)$(MAKE) unit fuzz
	$(Q)$(MAKE) lab-test

PYTEST_DIRS := tests/vm tests/cli tests/bench tests/soak

lab-test: $(BUILD)/kvmsched lab-tools deps-test
	$(Q)$(PYTHON) -m pytest -m 'not long' $(PYTEST_DIRS) $(PYTEST_ARGS)

# Each tests/unit/DIR/test_NAME.c is a program, and `make unit/DIR/test_NAME` runs it alone.
# It is linked with the helpers of its own folder and of tests/unit itself.

SAN          := $(BUILD)/sanitized
SAN_FLAGS    := -O2 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
		-fno-omit-frame-pointer
UNIT_SOURCES := $(call files,tests/unit,*.c)
UNIT_TESTS   := $(basename $(call files,tests/unit,test_*.c))
UNIT_RUNS    := $(UNIT_TESTS:tests/%=%)
SAN_PRODUCT  := $(patsubst %.c,$(SAN)/%.o,$(filter-out src/cli/main.c,$(SOURCES)))
SAN_TESTS    := $(UNIT_SOURCES:%.c=$(SAN)/%.o)

unit_helpers = $(patsubst %.c,$(SAN)/%.o,$(filter-out $(UNIT_TESTS:=.c), \
	       $(sort $(wildcard tests/unit/*.c $(dir $(1))*.c))))

$(filter $(SAN)/src/backend/%,$(SAN_PRODUCT)): $(SKELETONS)
$(SAN_TESTS): | deps-test

$(SAN_PRODUCT) $(SAN_TESTS): $(SAN)/%.o: %.c $(BUILD)/config.mk
	$(call say,CC-SAN,$<) mkdir -p $(@D) && \
		$(CC) $(HOST_FLAGS) -Itests/unit $(SAN_FLAGS) -MMD -MP -c $< -o $@

$(SAN)/product.a: $(SAN_PRODUCT)
	$(call say,AR,$@) rm -f $@ && $(AR) qcs $@ $^

.SECONDEXPANSION:
$(UNIT_TESTS:%=$(SAN)/%): $(SAN)/%: $(SAN)/%.o $$(call unit_helpers,$$*) $(SAN)/product.a
	$(call say,LINK,$@) $(CC) $(SAN_FLAGS) $^ $(HOST_LIBS) -lcmocka -lm -o $@

.PHONY: $(UNIT_RUNS)
unit: $(UNIT_RUNS)
$(UNIT_RUNS): unit/%: $(SAN)/tests/unit/%
	$(call say,TEST,$*) $< >$<.log 2>&1 || { cat $<.log; exit 1; }

-include $(SAN_PRODUCT:.o=.d) $(SAN_TESTS:.o=.d)

CLANG_FORMAT ?= clang-format-19
CLANG_TIDY   ?= clang-tidy-19

C_FILES     := $(call files,src tests/fuzz tests/unit tests/vm lab bench,*.[ch])
SHELL_FILES := .ci/run $(wildcard scripts/*) $(call files,lab bench tests/vm,*.sh)
# Headers are checked through the files that include them.
TIDY_SOURCES := $(BPF_SOURCES) $(filter-out src/bpf/%,$(filter %.c,$(C_FILES)))
TIDY_STAMPS  := $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)
LINTERS      := lint-format lint-includes lint-shell lint-python

.PHONY: $(LINTERS)
lint: $(LINTERS) $(TIDY_STAMPS)
$(LINTERS) $(TIDY_STAMPS) format: | deps-test

lint-format:
	$(call say,LINT,clang-format) $(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-includes:
	$(call say,LINT,includes) scripts/check-includes src

lint-shell:
	$(call say,LINT,shellcheck) shellcheck $(SHELL_FILES)

lint-python:
	$(call say,LINT,flake8) $(PYTHON) -m flake8
	$(call say,LINT,mypy) $(PYTHON) -m mypy --strict --no-error-summary lab bench soak

tidy_flags = $(if $(filter %.bpf.c,$(1)),$(BPF_FLAGS),$(HOST_FLAGS) -I. -Itests/unit)

$(filter $(BUILD)/tidy/src/backend/%,$(TIDY_STAMPS)): $(SKELETONS)

$(TIDY_STAMPS): $(BUILD)/tidy/%.ok: % .clang-tidy
	$(call say,TIDY,$<) mkdir -p $(@D) && \
		$(CLANG) $(call tidy_flags,$<) -MM -MP -MT $@ -MF $(@:.ok=.d) $< && \
		$(CLANG_TIDY) --quiet $< -- $(call tidy_flags,$<) -fno-caret-diagnostics && touch $@

-include $(TIDY_STAMPS:.ok=.d)

format:
	$(call say,FORMAT,C sources) $(CLANG_FORMAT) -i $(C_FILES)
