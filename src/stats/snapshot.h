/* SPDX-License-Identifier: GPL-2.0-only */
/* Everything known about a host at one moment, which is all that a report draws on. */
#pragma once

#include "stats/sched_report.h"

/* The name under which the kernel knows our scheduler. */
#define SCHEDULER_NAME "kvmsched"

struct daemon_state {
	pid_t pid;
	char version[32];
	char backend[16];
	unsigned int mechanisms; /* MECHANISM_BIT() of each that is on */
	unsigned int ejections;
	unsigned int reloads;
	char last_exit[256]; /* empty until the kernel has unloaded the backend */
};

struct snapshot_vcpu {
	unsigned int index;
	pid_t tid;			/* 0 if unknown */
	const struct sched_vcpu *sched; /* NULL unless the scheduler knows the VM */
};

struct snapshot_vm {
	pid_t pid;
	char name[256];
	char vmm[32];
	struct snapshot_vcpu *vcpus; /* sorted by index */
	size_t nr_vcpus;
	const struct sched_vm *sched; /* NULL unless the scheduler knows the VM */
};

/* Its strings are raw: reports escape them. */
struct snapshot {
	char sched_ext[16];  /* the kernel's word for its state, or "unavailable" */
	char scheduler[128]; /* empty if none is loaded */

	bool has_daemon;
	struct daemon_state daemon;
	struct sched_report sched;
	char **quota_paths; /* NULL, or one for each of sched.quotas: NULL where not found */

	struct snapshot_vm *vms; /* sorted by pid */
	size_t nr_vms;
};

/* Whether, by the kernel's account, kvmsched schedules the host. */
bool snapshot_is_active(const struct snapshot *snapshot);

/* The cgroup of sched.quotas[index], or NULL if it was not found. */
const char *snapshot_quota_path(const struct snapshot *snapshot, size_t index);

void snapshot_free(struct snapshot *snapshot);
