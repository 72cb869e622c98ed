/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the counters of two snapshots into figures. */
#pragma once

#include "stats/snapshot.h"

/* Fills in every figure of the later snapshot. The earlier may be empty. Returns 0 or -ENOMEM. */
int rates_compute(struct snapshot *after, const struct snapshot *before);

/* Derives a VM's figures from its threads' again. */
void rates_summarise(struct snapshot_vm *vm);
