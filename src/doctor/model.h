/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What each thread would get by the weights, nice values and masks on a host, if all took what they
 * want. A plan changes the model, and asks again.
 */
#pragma once

#include "stats/capacity.h"

#define NO_GROUP (-1)

/* A VM's thread, another thread, or what is left of a cgroup's use. */
struct runner {
	const struct snapshot_vm *vm;
	const struct snapshot_thread *thread;
	const struct snapshot_task *task;
	const struct snapshot_group *unseen;
	int group; /* the nearest that has a weight */
	int mask;
	const struct runner *moved_with; /* the subject of the change that gave it that mask */
	int nice;
	bool realtime;
	double run, demand; /* in CPUs, as measured */

	/* From model_share(). */
	double share;
	int bottleneck; /* the mask whose CPUs it is short of, or -1 */
	double rate;
};

struct model_group {
	const char *path;
	int parent;
	unsigned int weight;
	double children, busy, rate; /* model_share()'s */
	int nr_cpus;
};

struct mask {
	cpu_set_t cpus;
	double demand;				/* of all that cannot leave it */
	double own_demand, own_share, own_rate; /* model_share()'s */
	double share, rate;
};

struct model {
	const struct snapshot *snapshot;
	struct capacity capacity; /* of the host as it is, which no plan changes */
	struct runner *runners;
	size_t nr_runners;
	struct model_group *groups; /* parents first */
	size_t nr_groups;
	struct mask *masks; /* the first is the whole host */
	size_t nr_masks;
	struct nesting {
		int inner, outer;
	} *nestings;
	size_t nr_nestings;
	uint64_t nr_steps; /* of work done */
};

/* Returns 0 or -ENOMEM. Either way, the caller frees the model. */
int model_build(struct model *model, const struct snapshot *snapshot);
void model_free(struct model *model);

/* Finds or adds a mask, and returns its place or -ENOMEM. */
int model_mask(struct model *model, const cpu_set_t *cpus);

void model_share(struct model *model);

/* The smallest pool that holds these CPUs and that 'kvmsched capacity' calls full; or NULL. */
const struct pool *model_full_pool(const struct model *model, const cpu_set_t *cpus);

/* NULL for a thread that wants nothing. */
struct runner *model_find(const struct model *model, const struct snapshot_thread *thread);

static inline const cpu_set_t *model_cpus(const struct model *model, const struct runner *runner)
{
	return &model->masks[runner->mask].cpus;
}

static inline bool runner_is_pinned_vcpu(const struct model *model, const struct runner *runner)
{
	return runner->thread && runner->thread->kind == THREAD_VCPU &&
	       CPU_COUNT(model_cpus(model, runner)) == 1;
}

/* Where it was last seen; -1 for a cgroup's brief processes. */
static inline int runner_cpu(const struct runner *runner)
{
	return runner->thread ? (int)runner->thread->look.cpu
	       : runner->task ? (int)runner->task->cpu
			      : -1;
}

/* A helper that wants less than a hundredth of a vCPU's CPU does it no harm. */
static inline bool runner_is_active(const struct runner *runner)
{
	return runner->thread->kind == THREAD_VCPU || runner->demand >= 0.01;
}

/* A spare VM is in no other VM's way. */
static inline bool runner_yields_to(const struct runner *runner, const struct runner *other)
{
	return runner->vm && runner->vm != other->vm && vm_is_spare(runner->vm);
}

/* An ordinary kernel thread, such as ksoftirqd, may be doing the VM's own work. */
static inline bool runner_may_be_reniced(const struct runner *runner)
{
	return runner->task && (!runner->task->kernel || runner->task->nice < 0);
}

/* Of its time. */
static inline double runner_loss(const struct runner *runner)
{
	return runner->demand > 0 ? 1 - runner->share / runner->demand : 0;
}
