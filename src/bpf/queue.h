/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each CPU has a run queue, and a queue of tasks parked by quotas. A task is only ever in a queue
 * of its own CPU, and migrates only as it wakes or is pulled to run. That keeps the kernel's count
 * of runnable tasks true for halt polling and yield_to(), and leaves no race with affinity changes.
 */
#pragma once

#include "bpf/fair.h"

INLINE __u64 run_queue(__u32 cpu)
{
	return cpu;
}

INLINE __u64 parked_queue(__u32 cpu)
{
	return MAX_CPUS + cpu;
}

INLINE __u32 nr_waiting_on(__u32 cpu)
{
	__s32 nr = scx_bpf_dsq_nr_queued(run_queue(cpu));

	return nr > 0 ? nr : 0;
}

/* A contest names its winner by thread id, which exec() can change while a task is queued. */
INLINE struct task *task_in_queue(struct task_struct *p)
{
	struct task *t = task_of(p);

	if (t && t->self.claim.tid != p->pid)
		t->self.claim.tid = p->pid;
	return t;
}

INLINE __u64 *cpu_word(__u64 *bitmap, __u32 cpu)
{
	return &bitmap[bounded(cpu / 64, BITMAP_WORDS(MAX_CPUS))];
}

INLINE bool is_crowded(__u32 cpu)
{
	struct host *host = host_state();

	return host && (*cpu_word(host->crowded, cpu) & bitmap_bit(cpu));
}

/* Under steady load the bit does not change, and the line stays shared. */
INLINE void set_crowded(__u32 cpu, bool crowded)
{
	struct host *host = host_state();

	if (host && is_crowded(cpu) != crowded)
		__sync_fetch_and_xor(cpu_word(host->crowded, cpu), bitmap_bit(cpu));
}

SUBPROG bool any_crowded(void)
{
	struct host *host = host_state();

	for (__u32 word = 0; host && word < cpu_words(); word++) {
		if (host->crowded[bounded(word, BITMAP_WORDS(MAX_CPUS))])
			return true;
	}
	return false;
}

/* The kernel ejects a scheduler that moves any other task. */
INLINE bool may_move_to(struct task_struct *p, __u32 cpu)
{
	return !p->migration_disabled && bpf_cpumask_test_cpu(cpu, p->cpus_ptr);
}

/* Asks a CPU to fetch a waiting task. A request that is overwritten is made again later. */
INLINE void invite(const struct task *t, __u32 from, __u32 to)
{
	struct cpu *c = cpu_of(to);

	if (!c)
		return;
	c->invitation = (struct invitation){ t->self.claim.tid, from };
	reconsider(to);
}

SUBPROG int task_set_state(struct task *t __arg_nonnull, enum task_state state, __u64 now)
{
	bool was_waiting = t->state == TASK_WAITING;
	__u64 spent_ns = excess(now, t->state_since);
	struct vm *vm;
	__u64 *word;

	if (was_waiting)
		t->unbilled.wait_ns += spent_ns;
	else if (t->state == TASK_PARKED)
		t->unbilled.throttled_ns += spent_ns;
	t->state = state;
	t->state_since = now;

	vm = was_waiting != (state == TASK_WAITING) ? vm_of_vcpu(t) : NULL;
	if (!vm)
		return 0;
	word = &vm->waiting[bounded(t->vcpu_id / 64, BITMAP_WORDS(MAX_VCPU_IDS))];
	if (was_waiting) {
		__sync_fetch_and_and(word, ~bitmap_bit(t->vcpu_id));
		count(&vm->counters.waits[wait_bucket(spent_ns)], 1);
	} else {
		__sync_fetch_and_or(word, bitmap_bit(t->vcpu_id));
	}
	__sync_fetch_and_add(&vm->nr_waiting, was_waiting ? -1 : 1);
	return 0;
}

SUBPROG __u64 queue_key(const struct task *t __arg_nonnull, __u32 cpu, __u64 now)
{
	__u32 nr_waiting = nr_waiting_on(cpu);
	struct cpu *c = cpu_of(cpu);
	struct match match = {};
	__u64 lag_permille = 1000, key;

	if (!c)
		return now;
	if (nr_waiting < QUEUE_WINDOW)
		return greater(now, c->edge_key);
	/* Between two tasks, the CPU still has the standing of the last. */
	if (t->capped || (t->self.just_woken && c->current.claim.tid)) {
		match_gather(&t->self.claim, &c->current.claim, now, &match);
		lag_permille = contest_lag_permille(&t->self, &c->current, &match, now);
	}
	key = turn_queue_key(t->self.claim.usage, lag_permille, nr_waiting, c->edge_key, now);
	return t->capped ? quota_queue_key(key, lag_permille, c->edge_key, now) : key;
}
