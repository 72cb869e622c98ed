/* SPDX-License-Identifier: GPL-2.0-only */
/* Brings a process's pages to some NUMA nodes, a step at a time. */
#pragma once

#include "host/memory.h"

#define MOVE_STEP_BYTES (256ULL << 20)
#define MOVE_MAX_MAPPINGS 256 /* glibc gives a process a mapping for each 64 MiB of an arena */

/* It starts as all zeros, but for the first two. */
struct move {
	uint64_t nodes;
	struct mapping range;			/* outside which no page moves */
	struct mapping left[MOVE_MAX_MAPPINGS]; /* the largest that may move, less what is done */
	uint64_t moved_bytes;			/* in the last step */
	const char *why_not;			/* some pages stay; a literal */
	bool has_begun, has_ended;
	bool is_futile; /* most of them stay, so none was moved */
};

/* Chooses the mappings, from the texts of the process's maps and numa_maps. */
void mover_plan(struct move *move, const char *maps, char *numa_maps);

/*
 * Has a helper thread take the next step, which lasts about a second. Gives -EAGAIN until it has,
 * and then 0 or another negative errno.
 */
int mover_step(int proc_fd, pid_t pid, struct move *move);
