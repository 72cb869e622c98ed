/* SPDX-License-Identifier: GPL-2.0-only */
/* The checks. Each returns whether it has found something, and if so has filled in the draft. */
#pragma once

#include <stdio.h>

#include "doctor/diagnosis.h"

/* Twice the ready time at which operators of other hypervisors begin to worry. */
#define WAIT_THRESHOLD 0.10

struct exam {
	const struct snapshot *snapshot;
	bool could_schedule;	  /* kvmsched is not active, and nothing prevents it */
	bool could_scatter;	  /* that, or `run` would fall back to affinity */
	double load[CPU_SETSIZE]; /* of the threads and processes last seen on each CPU */
	unsigned int nr_pinned[CPU_SETSIZE]; /* vCPUs that may use no other CPU */

	const struct snapshot_vm *vm;
	cpu_set_t *suggested; /* as pins for this VM, and so to be avoided for the next */
	struct finding finding;
	FILE *evidence;
	FILE *command;
};

/* waits.c */
bool check_throttled(struct exam *exam);
bool check_contended(struct exam *exam);
bool check_io_starved(struct exam *exam);
bool check_stacked(struct exam *exam);

/* placement.c */
bool check_pin_overlap(struct exam *exam);
bool check_oversized(struct exam *exam);
bool check_isolcpus(struct exam *exam);
bool check_realtime(struct exam *exam);

/* exits.c */
bool check_spinning(struct exam *exam);
bool check_pause_exits(struct exam *exam);
bool check_halt_polling(struct exam *exam);

/* The one CPU that a thread may use, or -1. On a host of one CPU, nothing counts as pinned. */
int exam_pin_of(const struct exam *exam, const struct snapshot_thread *thread);

/* The vCPU, or else the helper, with the most of a figure. NULL if the VM has none. */
const struct snapshot_thread *exam_worst(const struct exam *exam, bool vcpu, enum figure_id id);

bool exam_is_oversized(const struct exam *exam);
void exam_name_thread(const struct exam *exam, const struct snapshot_vm *vm,
		      const struct snapshot_thread *thread);

static inline double exam_figure(const struct exam *exam, enum figure_id id)
{
	return exam->vm->figures[id].value;
}

static inline struct culprit culprit_vm(const struct snapshot_vm *vm)
{
	return (struct culprit){ .kind = "vm", .name = vm->identity.name, .pid = vm->pid };
}

static inline struct culprit culprit_setting(const char *name)
{
	return (struct culprit){ .kind = "setting", .name = name };
}
