# SPDX-License-Identifier: GPL-2.0-only
# The BPF objects, their skeletons and the program. scripts/configure finds tools and libraries.

CFLAGS   ?= -O2 -g
WERROR   ?= -Werror
WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wstrict-prototypes \
	    -Wmissing-prototypes $(WERROR)

HOST_FLAGS := -std=gnu11 -D_GNU_SOURCE -DKVMSCHED_VERSION='"$(VERSION)"' -Isrc \
	      -isystem $(BUILD)/bpf $(LIBBPF_CFLAGS) $(DEP_CFLAGS) $(WARNINGS)
HOST_LIBS  := $(LIBBPF_LIBS) $(DEP_LIBS) -lm
BPF_FLAGS  := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Isrc -Isrc/bpf \
	      $(LIBBPF_CFLAGS) $(BPF_SYSTEM_INCLUDES) -Wall $(WERROR)

BPF_SOURCES := $(wildcard src/bpf/*.bpf.c)
BPF_OBJECTS := $(BPF_SOURCES:src/%.c=$(BUILD)/%.o)
SKELETONS   := $(BPF_OBJECTS:.bpf.o=.skel.h)
SOURCES     := $(filter-out src/bpf/%,$(call files,src,*.c))
OBJECTS     := $(SOURCES:%.c=$(BUILD)/obj/%.o)

# Stripping drops DWARF and keeps BTF.
$(BPF_OBJECTS): $(BUILD)/%.o: src/%.c $(BUILD)/config.mk
	$(call say,BPF,$<) mkdir -p $(@D) && \
		$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@ && $(LLVM_STRIP) -g $@

$(SKELETONS): $(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL,$@) $(BPFTOOL) gen skeleton $< name $*_bpf >$@

# -MMD does not see the skeletons, which are included as system headers.
$(filter $(BUILD)/obj/src/backend/%,$(OBJECTS)): $(SKELETONS)

$(OBJECTS): $(BUILD)/obj/%.o: %.c $(BUILD)/config.mk
	$(call say,CC,$<) mkdir -p $(@D) && \
		$(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/kvmsched: $(OBJECTS)
	$(call say,LINK,$@) $(CC) $(CFLAGS) $(LDFLAGS) $^ $(HOST_LIBS) -o $@

-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
