/* SPDX-License-Identifier: GPL-2.0-only */
/* The weights and quotas above a VM's threads, under cgroup v1 and v2. */
#pragma once

#include "stats/vm.h"

/* Cuts a controller's path out of the text of a /proc/PID/cgroup, or returns NULL. */
char *limits_find_controller(char *file, const char *controller, bool *ret_v1);

/* The same for the CPU controller. */
char *limits_find_path(char *file, bool *ret_v1);

/* Puts a thread in the group that its cgroup file names, and adds that group's ancestors. */
int limits_place(int root_fd, struct snapshot_vm *vm, struct snapshot_thread *thread, char *file);

/* Reads how long the kernel has throttled each group that has a quota. */
void limits_sample(int root_fd, struct snapshot_vm *vm);

/* In RESERVE_CPU, or UINT_MAX without a quota. The first is for a group of cgroup v2. */
unsigned int limits_own_cap(int group_fd);
unsigned int limits_vcpu_cap(const char *root, const struct sched_vm *known);
