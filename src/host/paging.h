/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether a VM waits for the host's memory, and which limit it has reached, if any. */
#pragma once

#include "stats/snapshot.h"

/* Reads how long the VM's cgroup has stalled. That is cheap enough for every snapshot. */
void paging_sample(int root_fd, struct snapshot_vm *vm);

/* Adds the host's swapping, and each VM's faults and limit, once the VMs have their figures. */
void paging_survey(int root_fd, const struct snapshot *before, struct snapshot *snapshot);
