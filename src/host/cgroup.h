/* SPDX-License-Identifier: GPL-2.0-only */
/* The cgroup v2 tree below root. */
#pragma once

#include <stdint.h>

/* The path is as in /proc/PID/cgroup. A result other than 0 ends the walk. */
typedef int cgroup_visitor(uint64_t id, const char *path, void *context);

/* Visits every cgroup that can be read. Returns 0, or what the visitor ended the walk with. */
int cgroup_walk(const char *root, cgroup_visitor *visit, void *context);
