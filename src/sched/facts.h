/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When an environment rereads a task's cgroups and its VM's terms. Nothing tells the scheduler of a
 * change to those, so it looks as the task passes through its callbacks.
 */
#pragma once

#include "sched/bill.h"
#include "sched/cores.h"
#include "sched/quota.h"

/* How stale a running task's weights, quotas and VM may be. */
#define REFRESH_NS (32 * MSEC)
/* One that meets no contention needs no weight, and may miss a new quota for this much run time. */
#define LAZY_RUN_NS (2 * MSEC)

INLINE bool facts_are_stale(const struct freshness *read, __u64 now)
{
	return now > read->at + REFRESH_NS;
}

/* Whether a task that may find an idle CPU has to ask facts_are_stale() at all. */
INLINE bool facts_may_matter(const struct task *t, const struct freshness *read, __u32 terms_serial)
{
	return t->facts.capped || t->fair.exec_mark > read->exec_ns + LAZY_RUN_NS ||
	       read->terms_serial != terms_serial;
}

/* Whether the cpuset of a group above a task that has @nr_cpus is worth counting again. */
INLINE bool facts_need_cpuset(const struct group *group, __u32 nr_cpus)
{
	return settings.share_by == SHARE_BY_VCPU &&
	       (group->nr_cpus < nr_cpus ||
		(group->nr_cpus > nr_cpus && group->sum.tasks > (__u64)nr_cpus * ONE));
}

/* Before a task ends, or joins or leaves a VM. */
INLINE void facts_detach(struct task *t)
{
	bill(t);
	weight_withdraw(t);
}

/* For a task whose role is set. @memory has the domains on the nodes that hold its VM's memory. */
INLINE void facts_take_terms(struct task *t, struct vm *vm, const struct terms *terms, __u64 memory)
{
	t->facts.mechanisms = terms->opted_out ? 0 : ALL_MECHANISMS;
	t->facts.reserve = terms->reserve;
	if (vm->floor.reserve != terms->reserve || vm->floor.width != vm->nr_vcpus) {
		vm->floor.reserve = terms->reserve;
		vm->floor.width = vm->nr_vcpus;
	}
	quota_set_limit(vm, terms->limit);
	t->facts.limited = terms->limit;
	t->facts.capped |= t->facts.limited;
	t->facts.whole_cores = terms->whole_cores;
	cores_note_seal(t);
	t->facts.memory = memory;
	if (vm->memory != memory)
		vm->memory = memory;
	if (t->facts.role == ROLE_VCPU) {
		t->facts.vm_class = terms->class;
		t->facts.turn_us = terms->turn_us;
		t->facts.baseline = terms->baseline;
		if (terms->class == CLASS_SPARE && !env_host()->has_spare)
			env_host()->has_spare = true;
	}
}

/* For a task that is no VM's. @service is the nearest cgroup above it that has a floor, or 0. */
SUBPROG int facts_take_service(struct task *t NONNULL, __u64 service)
{
	const struct floor *floor = service ? env_service_floor(service) : NULL;

	t->facts.service = service;
	t->facts.reserve = floor ? floor->reserve : 0;
	return 0;
}

/* Whether facts.exempt can matter to it. */
INLINE bool facts_may_hold_back(const struct task *t)
{
	return t->facts.capped || t->facts.vm_class == CLASS_SPARE;
}
