/* SPDX-License-Identifier: GPL-2.0-only */
/* The tree of the CPU controller's cgroups below root. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CGROUP_PRUNE 1

/*
 * Takes the directory, and its path as in /proc/PID/cgroup. Returns 0, CGROUP_PRUNE to leave out
 * what is below, or a negative errno to end the walk.
 */
typedef int cgroup_visitor(int fd, uint64_t id, const char *path, void *context);

bool cgroup_is_v1(const char *root);

/* Visits every cgroup that can be read. Returns 0, or what the visitor ended the walk with. */
int cgroup_walk(const char *root, bool v1, cgroup_visitor *visit, void *context);
