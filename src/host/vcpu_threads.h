/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out which thread runs each vCPU, without the scheduler's help. */
#pragma once

#include "stats/vm.h"

/* Fills in the tids that it can, from the VM's threads. task_fd is its /proc/PID/task. */
void vcpu_threads_find(int root_fd, int task_fd, struct snapshot_vm *vm);
