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
