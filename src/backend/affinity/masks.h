/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Threads' affinity masks, and whose they are.
 *
 * The kernel shows only the CPUs that a thread may use now. From 6.2 on, that is the last mask that
 * anyone asked for, cut down to the cpuset, or the whole cpuset if nothing would be left. Before,
 * each change of a cpuset simply overwrote its threads' masks.
 */
#pragma once

#include <stdbool.h>

#include "backend/affinity/journal.h"

enum custody {
	CUSTODY_OURS,
	CUSTODY_LIFTED, /* it has its own mask again, or none */
	CUSTODY_THEIRS, /* someone has pinned it since */
	CUSTODY_GONE,
};

/* These two return 0 or a negative errno. */
int masks_get(pid_t tid, cpu_set_t *ret);
int masks_set(pid_t tid, const cpu_set_t *cpus);

/* Whether the id still means the thread that was narrowed. */
bool masks_same_thread(int root_fd, const struct hold *hold);

enum custody masks_custody(int root_fd, const struct hold *hold);

/*
 * Gives a thread of the journal its own mask back, if it still has ours. Returns 1 if it did, 0 if
 * there was no need, or logs why it could not and returns a negative errno.
 */
int masks_give_back(int root_fd, const struct journal *journal, const struct hold *hold);

/* The same for the threads that a process's narrowed threads have started. Returns how many. */
int masks_free_heirs(int root_fd, const struct journal *journal, pid_t pid);
