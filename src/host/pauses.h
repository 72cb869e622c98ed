/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts pause-loop exits with perf events, since KVM keeps no count. It loads no BPF. */
#pragma once

#include "stats/snapshot.h"

/* Each takes a descriptor, and the usual soft limit is 1024. */
#define PAUSES_MAX_VCPUS 512

struct pauses {
	struct {
		pid_t pid;
		pid_t tid;
		int fd;
		int64_t since_ns;
	} counters[PAUSES_MAX_VCPUS];
	size_t nr_counters;
	const char *why_not; /* for the vCPUs that have no counter */
};

/* Starts on the vCPUs whose spins the daemon does not count, runnable ones first. */
void pauses_start(struct pauses *pauses, const char *root, const struct snapshot *snapshot);

/* Fills in FIGURE_SPINS of a later snapshot, and closes the counters. */
void pauses_finish(struct pauses *pauses, struct snapshot *snapshot);
