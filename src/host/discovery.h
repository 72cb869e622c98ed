/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the host's VMs among its processes. */
#pragma once

#include "stats/snapshot.h"

/*
 * Fills in the snapshot's processes and VMs, apart from the VMs' counters. It draws on the
 * snapshot's sched, and on the snapshot before, which may be empty. Returns 0 or a negative errno.
 */
int discovery_run(int root_fd, const struct snapshot *before, struct snapshot *snapshot);
