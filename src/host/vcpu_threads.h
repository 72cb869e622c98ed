/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out which thread runs each vCPU, without the scheduler's help. */
#pragma once

#include "host/vm.h"

/* Fills in the tids that it can. pid_fd is the VM's directory in /proc. */
int vcpu_threads_find(const char *root, int pid_fd, struct host_vm *vm);
