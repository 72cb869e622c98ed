/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the vCPUs and the memory of each NUMA node that QEMU shows to its guest. */
#pragma once

#include <sched.h>

#include "host/cmdline.h"
#include "host/memory.h"

#define MAX_VIRTUAL_NODES 16

struct virtual_nodes {
	size_t nr;
	cpu_set_t vcpus[MAX_VIRTUAL_NODES]; /* by index */
	struct mapping ranges[MAX_VIRTUAL_NODES];
};

/*
 * Takes the command line and the text of the maps file. It gives no nodes unless there are several,
 * and it can tell all of them apart.
 */
struct virtual_nodes virtual_nodes_find(struct cmdline args, const char *maps);
