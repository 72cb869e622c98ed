/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's side of the idle hint. It only ever writes to a page, as the guest can too. */
#pragma once

#include "sched/idle.h"
#include "sched/quota.h"

INLINE bool hint_is_written_for(const struct task *t)
{
	return settings.hint_role == HINT_WRITER && t->facts.hinted;
}

/*
 * Whether a halted vCPU may get a CPU as it wakes, although none is idle. A guest that hears a
 * wrong no stacks its tasks, so that is said only of a vCPU whose one CPU is known to be out of its
 * reach.
 */
INLINE bool hint_may_cut_in(const struct task *t)
{
	const struct cpu_shown *shown = &env_cpu(t->place.cpu)->shown;

	return can_move(t) || (urgency_is_possible(t) && !t->fair.slept_in_debt &&
			       (shown->tid || t->place.cpu == env_this_cpu()) &&
			       shown->class >= PLANNED && shown->vm != t->facts.vm);
}

/* @frees_cpu is for a vCPU that is halting: its CPU is not marked as idle yet. */
SUBPROG int hint_write(struct hint_page *page NONNULL, const struct task *t NONNULL, bool frees_cpu,
		       __u64 now)
{
	struct vcpu_condition vcpu = {
		.running = t->place.state == TASK_RUNNING,
		.runnable = t->place.is_waiting,
		.throttled = t->place.state == TASK_THROTTLED,
	};
	struct allowance allowance = {};

	if (t->place.state == TASK_ASLEEP && t->facts.capped)
		buckets_visit(t, false, 0, now, &allowance);
	vcpu.throttled |= allowance.closed_until > now;
	vcpu.has_idle_cpu = t->place.state == TASK_ASLEEP && (frees_cpu || idle_any_for(t));
	vcpu.cuts_in = t->place.state == TASK_ASLEEP && !vcpu.has_idle_cpu && hint_may_cut_in(t);
	vcpu.others_wait = vcpu.running && env_nr_queued(t->place.cpu);
	/* A real-time vCPU runs without our knowledge, and waits for none of our tasks. */
	if (t->facts.vcpu_index < HINT_SLOTS)
		page->slots[bounded(t->facts.vcpu_index, HINT_SLOTS)] =
			env_is_realtime(t) ? t->facts.vcpu_id << HINT_ID_SHIFT | HINT_UNKNOWN
					   : hint_slot(t->facts.vcpu_id, &vcpu);
	return 0;
}

SUBPROG int hint_update(const struct task *t NONNULL, __u64 now)
{
	struct vm *vm = vm_of_vcpu(t);
	struct hint_page *page = vm ? env_hint_page(vm->pid) : NULL;
	__u32 first, id;

	if (!page)
		return 0;
	hint_write(page, t, !env_nr_queued(t->place.cpu), now);
	if (t->place.state != TASK_RUNNING || now < vm->hint_due)
		return 0;

	vm->hint_due = now + hint_batch_pause(vm->id_limit);
	first = vm->hint_cursor < vm->id_limit ? vm->hint_cursor : 0;
	vm->hint_cursor = first + HINT_BATCH;
	for_range(id, first, lesser(first + HINT_BATCH, vm->id_limit)) {
		const struct vcpu *vcpu = env_vcpu(t->facts.vm, id);
		const struct task *sibling = vcpu ? env_task(vcpu->tid) : NULL;

		if (sibling && sibling->facts.vm == t->facts.vm)
			hint_write(page, sibling, false, now);
	}
	page->magic = HINT_MAGIC;
	page->version = HINT_VERSION;
	page->heartbeat = ++vm->heartbeat;
	return 0;
}

/* After each change of a task's state, and as it goes on running. */
INLINE void hint_tell(const struct task *t, __u64 now)
{
	if (hint_is_written_for(t))
		hint_update(t, now);
}
