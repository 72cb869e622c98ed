/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads where a VM's threads are and what they have done. A thread that has exited is skipped. */
#pragma once

#include "stats/vm.h"

/* Takes the look of each thread, going on from the VM's earlier self, if any. */
void looks_take(int proc_fd, struct snapshot_vm *vm, const struct snapshot_vm *old);

/* Takes another in between two snapshots, for stacking, company and waits that do not end. */
void looks_glance(int proc_fd, struct snapshot_vm *vm);
