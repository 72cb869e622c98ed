/* SPDX-License-Identifier: GPL-2.0-only */
/* What the NUMA balancer knows of one process, and how it learns that from /proc. */
#pragma once

#include <sys/queue.h>

#include "numa/preferred.h"
#include "numa/virtual_nodes.h"
#include "stats/sched_report.h"

/* Threads and the pages that they use: a virtual node of a VM, or else a whole process. */
struct numa_group {
	cpu_set_t vcpus; /* by index; empty for a whole process */
	struct mapping range;
	struct memory_sample memory;
	uint64_t allowed_nodes; /* by its threads' affinity and the cpuset */

	uint64_t preferred; /* the nodes; 0 for none */
	uint64_t told;	    /* the scheduler hears of new nodes only once pages arrive there */
	bool is_placed;	    /* we have chosen its nodes, and not only followed its memory */
	bool awaits_move;
	const char *why_not; /* all of its pages are brought there; a literal */
};

struct numa_process {
	LIST_ENTRY(numa_process) link;
	pid_t pid;
	bool is_vm;	  /* that the scheduler knows, which it does once a vCPU has run */
	bool has_vcpus;	  /* also true of a VM that is paused at its start, or migrates to here */
	bool is_left_out; /* of the mechanisms */
	bool is_late;	  /* its last sample waits for its memory lock */
	bool is_counted;  /* by the census that is under way */

	uint64_t start_ticks; /* tells it from a later process with the same pid */
	int64_t first_sampled_ms, sampled_ms, review_ms;
	uint64_t run_ns;
	struct numa_demand demand;

	struct numa_group *groups; /* none before the first sample */
	size_t nr_groups;
	unsigned int nr_told_vcpus; /* above the index of each vCPU that may have been told nodes */
	uint64_t moved_bytes;
};

/* A process at one moment. One without virtual nodes has a single range, and no vCPUs in it. */
struct numa_sample {
	struct virtual_nodes layout;
	struct memory_sample memory[MAX_VIRTUAL_NODES];
	uint64_t start_ticks, run_ns;
	bool has_vcpus;
};

/* Returns 0 or a negative errno. See errand.h for -EAGAIN. */
int process_sample(pid_t pid, struct numa_sample *ret);

/* Whether a sample is of this very process, with the groups that it has. */
bool process_matches(const struct numa_process *process, const struct numa_sample *sample);

/* Takes the place of the pages and the load from a sample that matches. */
void process_note(struct numa_process *process, const struct numa_sample *sample, int64_t now_ms);

/* Whether its pid has not passed to another process. */
bool process_is_alive(const struct numa_process *process);

/*
 * Reads what a process needs and what binds it. @known is NULL unless it is a VM. Returns why its
 * pages must not move, or NULL.
 */
const char *process_examine(struct numa_process *process, const struct sched_vm *known,
			    const struct numa_host *host);
