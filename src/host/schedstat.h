/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel's counts of running, waiting and idling. They only grow. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

struct schedstat {
	uint64_t run_ns;
	uint64_t delay_ns; /* the kernel adds a wait only as it ends */
	uint64_t nr_turns;
};

/* Of a thread's schedstat file. Older kernels give zeroes unless they were told to count. */
struct schedstat schedstat_parse(const char *text);

struct cpu_times {
	cpu_set_t online;
	uint64_t idle_ns[CPU_SETSIZE];
	uint64_t delay_ns[CPU_SETSIZE]; /* summed over its tasks; 0 without CONFIG_SCHEDSTATS */
};

/* Returns 0 or a negative errno. */
int schedstat_read_cpus(int proc_fd, struct cpu_times *ret);
