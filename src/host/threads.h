/* SPDX-License-Identifier: GPL-2.0-only */
/* A VM's threads: their names, pins and cgroups. Calls return 0 or a negative errno. */
#pragma once

#include "stats/vm.h"

/* Adds every thread in task_fd, which is the VM's /proc/PID/task. */
int threads_list(int root_fd, int task_fd, struct snapshot_vm *vm);

/* Adds a kernel thread that works for the VM, unless it has it already. */
int threads_adopt(int root_fd, struct snapshot_vm *vm, pid_t pid, enum thread_kind kind);

/* Marks the threads that the VM's vCPUs name. */
void threads_link_vcpus(struct snapshot_vm *vm);

/* The CPUs that any of the vCPUs may use. */
cpu_set_t threads_vcpu_cpus(const char *root, const struct sched_vm *vm);

/* These take the text of a thread's status file. The nodes are those that its cpuset allows. */
uint64_t threads_allowed_nodes(const char *status);
uint64_t threads_resident_bytes(const char *status);
