/* SPDX-License-Identifier: GPL-2.0-only */
/* On which NUMA nodes a process has its memory. Calls return 0 or a negative errno. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

#include "stats/memory.h"

#define MEMORY_SAMPLES 1024

struct mapping {
	unsigned long start;
	unsigned long size;
};

#define MEMORY_EVERYWHERE ((struct mapping){ 0, ULONG_MAX })

static inline bool memory_range_has(struct mapping range, unsigned long address)
{
	return address - range.start < range.size;
}

/* Steps over one line of a maps file. The size is 0 unless the mapping is writable. */
struct mapping memory_take_mapping(const char **maps);

/* Spreads addresses evenly over the writable mappings in the text of a maps file. Counts them. */
size_t memory_choose_addresses(const char *maps, unsigned long addresses[MEMORY_SAMPLES]);

/*
 * Asks where some pages are. numa_maps would be exact, but walks every page table of the process
 * while holding up its changes of mappings. See errand.h for -EAGAIN.
 */
int memory_sample(int proc_fd, pid_t pid, struct memory_sample *ret);

/* The same for an errand that has read the maps file. It fills in one sample for each range. */
int memory_sample_ranges(pid_t pid, const char *maps, const struct mapping *ranges,
			 size_t nr_ranges, struct memory_sample *samples);
