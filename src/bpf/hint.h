/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's side of the idle hint. It only ever writes to a page, as the guest can too. */
#pragma once

#include "bpf/hint_page.h"
#include "bpf/idle.h"
#include "bpf/quota.h"

INLINE bool is_hinted(const struct task *t)
{
	return settings.hint_role == HINT_WRITER && t->hinted;
}

INLINE void hint_set(struct hint_page *page, const struct task *t, __u16 slot)
{
	if (t->vcpu_index < HINT_SLOTS)
		page->slots[bounded(t->vcpu_index, HINT_SLOTS)] = slot;
}

SUBPROG int hint_write(struct hint_page *page __arg_nonnull, const struct task *t __arg_nonnull,
		       bool has_idle_cpu, __u64 now)
{
	struct vcpu_condition vcpu = {
		.running = t->state == TASK_RUNNING,
		.runnable = t->state == TASK_WAITING,
		.throttled = t->state == TASK_PARKED || (t->capped && path_closed_until(t) > now),
		.has_idle_cpu = has_idle_cpu || t->state == TASK_CHOSEN,
	};

	vcpu.others_wait = vcpu.running && nr_waiting_on(t->seat);
	hint_set(page, t, hint_slot(t->vcpu_id, &vcpu));
	return 0;
}

SUBPROG int hint_refresh(struct hint_page *page __arg_nonnull, __u64 vm, __u32 id, __u64 now)
{
	struct vcpu *vcpu = vcpu_of(vm, id);
	struct task_struct *p = vcpu ? bpf_task_from_pid((__s32)vcpu->tid) : NULL;
	struct task *t;

	if (!p)
		return 0;
	t = task_of(p);
	/* A real-time vCPU runs without our knowledge, and waits for none of our tasks. */
	if (t && t->self.claim.vm == vm && p->prio < MAX_RT_PRIO)
		hint_set(page, t, id << HINT_ID_SHIFT | HINT_UNKNOWN);
	else if (t && t->self.claim.vm == vm)
		hint_write(page, t, may_use_idle_cpu(p), now);
	bpf_task_release(p);
	return 0;
}

SUBPROG int hint_update(const struct task *t __arg_nonnull, bool has_idle_cpu, __u64 now)
{
	struct vm *vm = vm_of_vcpu(t);
	struct hint_page *page = vm ? hint_page_of(vm->pid) : NULL;
	__u32 first, id;

	if (!page)
		return 0;
	hint_write(page, t, has_idle_cpu, now);
	if (t->state != TASK_RUNNING || now < vm->hint_due)
		return 0;

	vm->hint_due = now + hint_batch_pause(vm->id_limit);
	first = vm->hint_cursor < vm->id_limit ? vm->hint_cursor : 0;
	vm->hint_cursor = first + HINT_BATCH;
	bpf_for(id, first, lesser(first + HINT_BATCH, vm->id_limit))
		hint_refresh(page, t->self.claim.vm, id, now);
	page->magic = HINT_MAGIC;
	page->version = HINT_VERSION;
	page->heartbeat = ++vm->heartbeat;
	return 0;
}

/* For a task that has been queued or parked, or that begins a turn. */
INLINE void hint_tell(const struct task *t, __u64 now)
{
	if (is_hinted(t))
		hint_update(t, false, now);
}

/* The CPU that it leaves is not marked as idle yet. */
INLINE void hint_tell_asleep(struct task_struct *p, const struct task *t, __u32 cpu)
{
	if (is_hinted(t))
		hint_update(t, !nr_waiting_on(cpu) || may_use_idle_cpu(p), bpf_ktime_get_ns());
}
