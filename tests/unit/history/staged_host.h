/* SPDX-License-Identifier: GPL-2.0-only */
/* Snapshots with figures that a test chooses. Each VM has two CPUs of its own. */
#pragma once

#include "stats/snapshot.h"

struct staged_vm {
	const char *name;
	pid_t pid;
	const char *id;
	double run, wait, held; /* of each of its two vCPUs; it is held by a quota of its own */
	const char *hog;	/* the process that has the rest of its CPUs */
};

/* Replaces a snapshot. VMs are given by rising pids. */
void stage_host(struct snapshot *snapshot, double seconds, const struct staged_vm *vms, size_t nr);

#define STAGE(snapshot, seconds, ...)                                            \
	stage_host(snapshot, seconds, (const struct staged_vm[]){ __VA_ARGS__ }, \
		   sizeof((const struct staged_vm[]){ __VA_ARGS__ }) / sizeof(struct staged_vm))
