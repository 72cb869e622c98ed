/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When an environment rereads a task's cgroups and its VM's terms. Nothing tells the scheduler of a
 * change to those, so it looks as the task passes through its callbacks.
 */
#pragma once

#include "sched/bill.h"
#include "sched/cores.h"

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
	if (vm->reserve != terms->reserve)
		vm->reserve = terms->reserve;
	t->facts.whole_cores = terms->whole_cores;
	cores_note_seal(t);
	t->facts.memory = memory;
	if (vm->memory != memory)
		vm->memory = memory;
	if (t->facts.role == ROLE_VCPU) {
		t->facts.vm_class = terms->class;
		t->facts.turn_us = terms->turn_us;
	}
}
