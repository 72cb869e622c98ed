/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a process's memory is. A set of NUMA nodes is a word, with a bit for each. */
#pragma once

#include <stdint.h>

#include "sched/bitmap.h"

#define MAX_NODES 64

struct memory_sample {
	uint16_t pages[MAX_NODES];
	uint16_t pages_in_all; /* 0 if there is no sample */
};

/* From 0 to 1. */
static inline double memory_part_on(const struct memory_sample *sample, uint64_t nodes)
{
	unsigned int pages = 0;

	for (; nodes; nodes &= nodes - 1)
		pages += sample->pages[lowest_bit(nodes)];
	return sample->pages_in_all ? (double)pages / sample->pages_in_all : 0;
}

/* One that has two thirds, and is kept down to a half, so that sampling does not make it flap. */
static inline uint64_t memory_main_node(const struct memory_sample *sample, uint64_t before)
{
	if (!has_several(before) && memory_part_on(sample, before) > 0.5)
		return before;
	for (unsigned int node = 0; node < MAX_NODES; node++)
		if (sample->pages[node] && 3 * sample->pages[node] >= 2 * sample->pages_in_all)
			return bitmap_bit(node);
	return 0;
}
