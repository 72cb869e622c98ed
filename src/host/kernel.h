/* SPDX-License-Identifier: GPL-2.0-only */
/* What the running kernel offers. Each call reads below root, which is "/" on a real host. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SCHED_EXT_UNAVAILABLE "unavailable"

struct sched_ext_state {
	char state[16];	     /* the kernel's word, such as "enabled", or SCHED_EXT_UNAVAILABLE */
	char scheduler[128]; /* empty if none is loaded */
};

struct sched_ext_state kernel_sched_ext(const char *root);
bool kernel_has_btf(const char *root);
bool kernel_has_core_sched(const char *root);
bool kernel_smt_is_active(const char *root);

/* Whether this process has the capabilities to load a scheduler and its probes. */
bool kernel_permits_bpf(const char *root);

/* Whether isolcpus= has taken CPUs out of the scheduler's domains, and if so their list. */
bool kernel_isolates_cpus(const char *root, char *list, size_t size);
