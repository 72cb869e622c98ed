/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether a VM waits for the host's memory, and which limit it has reached, if any. */
#pragma once

#include "stats/vm.h"

/* Reads how long the VM's cgroup has stalled. That is cheap enough for every snapshot. */
void paging_sample(int root_fd, struct snapshot_vm *vm);

/* Adds the faults and the limit, once the VM has its figures. @old may be NULL. */
void paging_examine(int root_fd, struct snapshot_vm *vm, const struct snapshot_vm *old);
