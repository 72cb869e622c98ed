/* SPDX-License-Identifier: GPL-2.0-only */
/* What a thread would run if it never waited. docs/capacity.md has the reasoning. */
#pragma once

#include "stats/snapshot.h"

/* For a look that has found a thread asleep, and so with no work left over. */
void demand_note_rest(struct look *look);

/*
 * For threads whose other figures are known. It leaves out polling, what quotas and limits forbid,
 * and what a spare VM wants beyond its baseline.
 */
int demand_estimate(struct snapshot *snapshot);

/* In CPUs, for all of a VM's threads. */
double demand_of(const struct snapshot_vm *vm);
double demand_met(const struct snapshot_vm *vm);
double demand_met_of_thread(const struct snapshot_vm *vm, const struct snapshot_thread *thread);

struct range {
	double least, most;
};

/* A VM wants at least what it got, and at most what it would if no wait were ever made up for. */
struct range demand_range(const struct snapshot_vm *vm);

/* What a VM would run less on cores of its own, if it has run at @speed beside busy siblings. */
double demand_due_to_speed(const struct snapshot_vm *vm, double speed);

/* The cgroup whose cpu.idle or least weight makes a VM give way to the others, or NULL. */
const struct snapshot_cgroup *demand_meek_cgroup(const struct snapshot *snapshot,
						 const struct snapshot_vm *vm);

/* Whether a VM is spare in any way: by such a cgroup, by its class, or as its credit is spent. */
bool demand_gives_way(const struct snapshot *snapshot, const struct snapshot_vm *vm);

/* The part of a VM's demand that counts towards the host's. */
double demand_claimed(const struct snapshot *snapshot, const struct snapshot_vm *vm);
