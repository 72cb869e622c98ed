/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The checks. Each returns whether it has found something, and if so has written the evidence. One
 * that names a victim leaves the advice and the change to the plan.
 */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "doctor/results.h"
#include "doctor/rival.h"
#include "stats/waits.h"

/* Streams into a finding's advice and command, which they replace. */
struct draft {
	FILE *advice, *command;
	size_t sizes[2];
};

/* It is closed whether or not it could be opened. That returns 0 or -ENOMEM. */
bool draft_open(struct draft *draft, struct finding *finding);
int draft_close(struct draft *draft, struct finding *finding);

struct exam {
	const struct snapshot *snapshot;
	const struct model *model;
	cpu_set_t free_cpus; /* quiet ones, on fast and idle cores */
	const struct snapshot_vm *vm;
	bool is_slowed;	     /* by an earlier finding of this VM */
	const char *why_not; /* set by a check that lacks a figure of its own */
	struct finding finding;
	FILE *evidence;
	struct draft draft;
};

/* waits.c */
bool check_throttled(struct exam *exam);
bool check_reserve_short(struct exam *exam);
bool check_contended(struct exam *exam);
bool check_io_starved(struct exam *exam);
bool check_stacked(struct exam *exam);

/* placement.c */
bool check_pin_overlap(struct exam *exam);
bool check_oversized(struct exam *exam);
bool check_isolcpus(struct exam *exam);
bool check_realtime(struct exam *exam);
bool check_remote_memory(struct exam *exam);
bool check_escaped_work(struct exam *exam);

/* exits.c */
bool check_emulated(struct exam *exam);
bool check_spinning(struct exam *exam);
bool check_pause_exits(struct exam *exam);
bool check_halt_polling(struct exam *exam);

/* memory.c */
bool check_memory_stall(struct exam *exam);

/* speed.c */
bool check_interrupts(struct exam *exam);
bool check_host_steal(struct exam *exam);
bool check_low_clock(struct exam *exam);
bool check_saturated(struct exam *exam);

/* cores.c */
bool check_shared_core(struct exam *exam);
bool check_slow_core(struct exam *exam);

/* The one CPU that a thread may use, or -1. On a host of one CPU, nothing counts as pinned. */
int exam_pin_of(const struct exam *exam, const struct snapshot_thread *thread);

/* Another vCPU, or an active thread of a VM, that has the same mask; or NULL. */
const struct runner *exam_pinned_with(const struct model *model, const struct runner *vcpu);

/* The vCPU with the most of a figure. NULL if the VM has none. */
const struct snapshot_thread *exam_worst_vcpu(const struct exam *exam, enum figure_id id);

/* Of the vCPUs whose threads are known. */
double exam_worst_wait(const struct exam *exam);

bool exam_is_oversized(const struct exam *exam);
void exam_name_thread(FILE *out, const struct snapshot_vm *vm, const struct snapshot_thread *thread,
		      bool with_vm);

struct rival exam_rival_of(const struct exam *exam, const struct snapshot_thread *victim);

/* Makes a thread the victim, and its rival the culprit, which it adds to the evidence. */
void exam_blame_rival(struct exam *exam, const struct snapshot_thread *victim);

/* Adds the runner's VM, process or cgroup to the evidence, and returns it. */
struct culprit exam_name_rival(const struct exam *exam, const struct runner *rival);

/* Makes a setting the culprit, under a name that the finding keeps. */
void exam_blame_setting(struct exam *exam, const char *format, ...) PRINTF_LIKE(2);

static inline double exam_figure(const struct exam *exam, enum figure_id id)
{
	return exam->vm->figures[id].value;
}

static inline struct culprit culprit_vm(const struct snapshot_vm *vm)
{
	return (struct culprit){
		.kind = "vm", .name = vm->identity.name, .vm = vm, .pid = vm->pid
	};
}

static inline struct culprit culprit_setting(const char *name)
{
	return (struct culprit){ .kind = "setting", .name = name };
}
