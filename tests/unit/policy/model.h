/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A model host that drives src/policy as the BPF callbacks do, for hosts larger than the lab.
 * It checks promises. It knows nothing of caches or switching costs, so it says nothing of speed.
 */
#pragma once

#include <stddef.h>

#include "policy/cosched.h"
#include "policy/mechanism.h"
#include "policy/overdue.h"
#include "policy/records.h"

#define MODEL_TICK_NS (4 * MSEC)
#define MODEL_STEP_NS (500 * USEC)
#define MODEL_MAX_TASKS 4096
#define MODEL_MAX_GROUPS 1024
#define ROOT_GROUP 0
#define NO_VM 0

struct model_group {
	unsigned int parent;
	__u64 weight;
	double quota_cpus; /* 0 for none */
	__u64 usage;
	__u64 high_mark;
	struct bucket bucket;
	__u64 ran_ns;
};

struct model_vm {
	__u64 usage;
	__u64 contact;
	struct window window;
	struct seats seats;
	__u64 ran_ns;
};

enum model_state {
	MODEL_ASLEEP,
	MODEL_WAITING,
	MODEL_PARKED,
	MODEL_RUNNING,
};

struct model_task {
	/* A test may set these. */
	struct range allowed; /* of ranks */
	__u64 burst_ns;	      /* mean time between sleeps; 0 for never */
	__u64 sleep_ns;
	__u64 wakes_at;
	bool cheats;	    /* has itself favoured whenever it waits */
	__u64 ipi_every_ns; /* of its run time; 0 for never */

	struct contender self;
	struct contact contact;
	enum model_state state;
	unsigned int rank;
	bool on_relief;
	__u64 key;
	__u64 burst_left_ns;
	__u64 off_cpu_since;
	struct model_task *next; /* in its CPU's queue */

	__u64 ran_ns;
	__u64 longest_wait_ns;
};

/* The model names CPUs by rank. Seats are kept by number, which has gaps. */
struct model_cpu {
	struct model_task *current;
	struct model_task *queue;
	unsigned int nr_waiting;
	bool kicked;
	__u64 part_end; /* of the current turn */
	__u64 relief_spent_until;
	__u64 surveyed_at;
	__u64 edge_key;
};

struct model {
	struct settings settings;
	__u64 now;
	__u64 random;
	struct model_cpu cpus[MAX_CPUS];
	struct model_group groups[MODEL_MAX_GROUPS];
	struct model_vm vms[MODEL_MAX_GROUPS];
	struct model_task tasks[MODEL_MAX_TASKS];
	unsigned int nr_groups, nr_vms, nr_tasks;

	/* Since model_measure(), counted over tasks at random moments. */
	__u64 measured_ns;
	__u64 nr_vcpu_samples;
	__u64 nr_stacked;	/* among more siblings than an allowed CPU has */
	__u64 nr_needless;	/* waiting while an allowed CPU idled */
	__u64 nr_running;	/* of vCPUs */
	__u64 nr_running_alone; /* while a sibling waited */
};

/* From model_setup.c. Caches hold up to 8 CPUs and nodes 4 caches. Free the model with free(). */
struct model *model_new(unsigned int nr_cpus, __u64 seed);
unsigned int model_random(struct model *model, unsigned int below);
unsigned int model_add_group(struct model *model, unsigned int parent, __u64 weight,
			     double quota_cpus);
struct model_task *model_add_task(struct model *model, unsigned int group, unsigned int vm);
/* Returns the first vCPU; the rest follow it. */
struct model_task *model_add_vm(struct model *model, unsigned int group, unsigned int nr_vcpus);
double model_cpus_used(const struct model *model, __u64 ran_ns);

/* From model_run.c. */
void model_run(struct model *model, __u64 duration_ns);
/* Zeroes the figures, then runs. */
void model_measure(struct model *model, __u64 duration_ns);

/* From model_pick.c: the scheduler. */
void model_wake(struct model *model, struct model_task *task);
void model_sleep(struct model *model, struct model_task *task);
void model_dispatch(struct model *model, unsigned int rank);
__u64 model_parks_until(const struct model *model, const struct model_task *task);
unsigned int model_siblings(const struct model *model, const struct model_task *task,
			    unsigned int rank);

static inline bool model_allows(const struct model_task *task, unsigned int rank)
{
	return rank - task->allowed.first < task->allowed.count;
}
