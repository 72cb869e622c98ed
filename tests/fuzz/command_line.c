// SPDX-License-Identifier: GPL-2.0-only
/* A command line as /proc has it, taken for a VMM's and for our own. */
#include "cli/command_line.h"
#include "base/array.h"
#include "base/text.h"
#include "fuzz.h"
#include "host/vmm.h"
#include "numa/virtual_nodes.h"

#define MAPS "40000000-80000000 rw-p 0\nc0000000-100000000 rw-p 0\n200000000-200001000 r--p /ld-\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arguments_free) struct arguments args = { 0 };
	AUTO_FREE char *line = terminated(data, size);
	struct vm_identity identity = vmm_identify(line, size, "vmm");
	char *argv[64] = { line };
	unsigned int index;
	int argc = 1;

	vmm_note_cgroup(&identity, line);
	vmm_is_system_emulator(line);
	vmm_names_vcpu(line, &index);
	vmm_helper_kind(line);
	assert(virtual_nodes_find((struct cmdline){ line, line + size }, MAPS).nr <=
	       MAX_VIRTUAL_NODES);
	assert(memchr(identity.name, '\0', sizeof(identity.name)));
	check_output(text_escaped(identity.name));

	for (size_t i = 0; i + 1 < size && argc < (int)ARRAY_SIZE(argv) - 1; i++)
		if (!line[i])
			argv[argc++] = &line[i + 1];
	command_line_parse(argc, argv, &args);
	return 0;
}
