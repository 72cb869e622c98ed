/* SPDX-License-Identifier: GPL-2.0-only */
/* When a thread's loss of time counts, for doctor and for the history alike. */
#pragma once

#include "stats/snapshot.h"

/*
 * Shares of the thread's time. The first is twice the ready time at which operators of other
 * hypervisors begin to worry.
 */
#define WAIT_THRESHOLD 0.10
#define HELD_THRESHOLD 0.05

/* The helper that waited most, or NULL. A timer's thread counts only if it waited very much. */
const struct snapshot_thread *waits_worst_helper(const struct snapshot_vm *vm);
