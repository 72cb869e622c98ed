/* SPDX-License-Identifier: GPL-2.0-only */
/* The cgroups in which managers start VMs, such as machine.slice. */
#pragma once

#include "stats/snapshot.h"

/* The CPUs that their cpusets give a new VM. It is empty if there is no such cgroup. */
cpu_set_t slices_cpuset(const char *root, const struct snapshot *snapshot);
