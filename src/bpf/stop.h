/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the moment at which a task that is out of quota holds no lock in the kernel. */
#pragma once

#include "sched/timers.h"

/* A vCPU is nearly always in its guest, so a few alarms come before task work. */
#define STOP_ALARMS 8
#define STOP_ALARM_NS (50 * USEC)

struct stop_work {
	struct bpf_task_work work;
};

MAP(stop_works, HASH, __u32, struct stop_work, 1 << 20, BPF_F_NO_PREALLOC);

/*
 * Runs where the default scheduler throttles: on the way to user mode, or into the guest. The task
 * stops in here, with migration disabled, so it can go on only on this CPU.
 */
static int reach_stop(struct bpf_map *map, void *key, void *value)
{
	struct task *t = task_of(bpf_get_current_task_btf());

	if (t && t->quota.must_stop) {
		t->facts.stoppable = true;
		/* Or it would stop inside the kick, which is a reader of RCU. */
		bpf_preempt_disable();
		env_preempt(bpf_get_smp_processor_id());
		bpf_preempt_enable();
	}
	return 0;
}

/* For an alarm. A vCPU that it has got out of the guest holds no lock, and stays free to migrate.
 */
INLINE void note_if_in_guest(__u32 cpu)
{
	struct task_struct *p = bpf_get_current_task_btf();
	struct task *t =
		p->flags & PF_VCPU && cpu == bpf_get_smp_processor_id() ? task_of(p) : NULL;

	if (t && t->facts.capped)
		t->facts.stoppable = true;
}

/* After a task has begun to run, or goes on. */
INLINE void stop_if_asked(struct task_struct *p, struct thread *thread, __u64 now)
{
	const struct stop_work blank = {};
	struct stop_work *entry;
	__u32 tid = p->pid;
	int err = -ENOMEM;

	thread->nr_stop_alarms = thread->task.quota.must_stop ? thread->nr_stop_alarms + 1 : 0;
	if (!has_task_work() || !thread->task.quota.must_stop)
		return;
	if (thread->task.facts.is_vcpu && thread->nr_stop_alarms <= STOP_ALARMS) {
		timer_choose_by(thread->task.place.cpu, now + STOP_ALARM_NS, now);
		return;
	}
	if (!thread->has_stop_work)
		bpf_map_update_elem(&stop_works, &tid, &blank, BPF_NOEXIST);
	entry = bpf_map_lookup_elem(&stop_works, &tid);
	thread->has_stop_work = entry;
	if (entry)
		err = schedule_task_work(p, &entry->work, &stop_works, reach_stop);
	/* A quota matters more than a lock. */
	if (err && err != -EBUSY)
		thread->task.facts.stoppable = true;
}

INLINE void stop_forget(struct task_struct *p, const struct thread *thread)
{
	__u32 tid = p->pid;

	if (thread->has_stop_work)
		bpf_map_delete_elem(&stop_works, &tid);
}

/* Before any decision. An older kernel tells only whether a task is in a system call. */
INLINE void guess_stoppable(struct task_struct *p, struct task *t)
{
	if (has_task_work() || !t->facts.capped)
		return;
	t->facts.stoppable = true;
	t->facts.in_syscall = !t->facts.is_vcpu && is_in_syscall(p);
}
