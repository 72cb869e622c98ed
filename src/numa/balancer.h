/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Stands in for the kernel's NUMA balancing, which stops under sched_ext. The balancer gives each
 * process preferred nodes, brings its pages there, and tells the scheduler to run its threads there
 * too. Where the pages must not or cannot move, the threads follow the pages instead. The virtual
 * nodes of a VM share out the nodes that the VM prefers.
 */
#pragma once

#include "numa/mover.h"
#include "numa/process.h"

/* It starts as all zeros, but for the first four. */
struct numa_balancer {
	bool is_on; /* otherwise no page moves, and only VMs' threads follow their pages */
	/* As in struct backend_ops. */
	int (*set_nodes)(void *context, pid_t pid, int vcpu, uint64_t nodes);
	/* Whether the settings leave out a process that is no VM. */
	bool (*leaves_out)(void *context, pid_t pid);
	void *context;

	LIST_HEAD(, numa_process) processes;
	struct numa_host host;
	const char *why_not;  /* any pages move */
	int64_t checked_ms;   /* when that was found out */
	int64_t rebalance_ms; /* from when a process may leave nodes that suit it */
	int64_t census_ms;    /* when the next is due */

	/* The pages of one group move at a time. */
	struct numa_process *moving;
	struct numa_group *moving_group;
	struct move move;
	bool is_stepping;
	int64_t step_ms; /* when the last step began */
};

/* The body may remove the process. */
#define for_each_process(process, balancer)                                            \
	for (struct numa_process *process = LIST_FIRST(&(balancer)->processes), *next; \
	     process && (next = LIST_NEXT(process, link), true); process = next)

/* Returns whether the host has several nodes with CPUs. If not, there is nothing to balance. */
bool balancer_open(struct numa_balancer *balancer);

/* Frees all processes, and tells the scheduler nothing. */
void balancer_close(struct numa_balancer *balancer);

/* Why no pages may move on this host, or NULL. */
const char *balancer_why_not(struct numa_balancer *balancer);

/* These return NULL if there is none, or no memory for one. A new process replaces its namesake. */
struct numa_process *balancer_find(const struct numa_balancer *balancer, pid_t pid);
struct numa_process *balancer_add(struct numa_balancer *balancer, pid_t pid, bool is_vm);

void balancer_remove(struct numa_balancer *balancer, struct numa_process *process);

/* Whether the last sample of a process is so old that balancer_look() would take another. */
bool balancer_is_due(const struct numa_process *process);

/*
 * Samples a process if that is due, and then reviews its nodes if that is. @known is NULL unless it
 * is a VM. Returns 0 or a negative errno; after -EAGAIN, call it again within a second or two.
 */
int balancer_look(struct numa_balancer *balancer, struct numa_process *process,
		  const struct sched_vm *known);

/* Takes the move of pages a step further. Call it each second. */
void balancer_move(struct numa_balancer *balancer);

struct sched_numa balancer_describe(const struct numa_process *process);
