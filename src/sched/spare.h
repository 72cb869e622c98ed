/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The spare class: vCPUs that run only on cores which no other task wants.
 *
 * To the rest of the scheduler they do not exist. They wait in a queue of their own in each domain,
 * show no load, and start no planner. A CPU that would idle is lent to one, and stays in the idle
 * sets. So other tasks choose their CPUs as they would on a host without spare VMs, and whoever
 * starts on a core takes all of it back. A real-time task does so only as the slices there end.
 *
 * Among themselves they go by a virtual time of their own, with one clock for the host. A review of
 * the queue makes ordinary tasks of those whose VM is behind on its baseline, and for a moment of
 * those that have stalled, as they may hold a lock.
 */
#pragma once

#include "sched/bill.h"
#include "sched/hint.h"
#include "sched/queue.h"

#define SPARE_SLICE_NS (2 * SLOT_NS)
/* The starvation deadline grows with the queue, so that a crowd takes a tenth of a CPU at most. */
#define SPARE_STALL_NS (250 * MSEC)
#define SPARE_STALL_PER_TASK_NS (10 * OVERDUE_RUN_NS)
/* A review walks the whole queue, and so comes later for each task. */
#define SPARE_REVIEW_NS (4 * SLOT_NS)
#define SPARE_REVIEW_PER_TASK_NS (SLOT_NS / REVIEW_TASKS_PER_SLOT)
/* A VM saves up so much of its baseline, which covers the wait for a review and for a CPU. */
#define BASELINE_SAVED_NS (32 * SLOT_NS)
/* The virtual time by which a task may lag behind the clock. */
#define SPARE_LAG_MAX to_virtual(LEAD_MAX_NS, USUAL_INVERSE)
#define SPARE_LEAD_SLICES 12
#define SPARE_INVERSE_MAX (USUAL_INVERSE << 12)

/* Whether a task that is about to be queued, or to go on running, is spare just now. */
INLINE bool spare_applies(const struct task *t, __u64 now)
{
	const struct vm *vm;

	if (t->facts.vm_class != CLASS_SPARE || t->facts.exempt || urgency_class(t) == OVERDUE)
		return false;
	vm = t->facts.baseline ? vm_of(t) : NULL;
	return !vm || vm->baseline_until > now;
}

/* For a run as an ordinary task. The account is the time up to which the VM has had its baseline.
 */
INLINE void spare_charge_baseline(const struct task *t, __u64 ran_ns, __u64 now)
{
	struct vm *vm = t->facts.baseline ? vm_of(t) : NULL;

	if (!vm)
		return;
	if (vm->baseline_until + BASELINE_SAVED_NS < now - ran_ns)
		vm->baseline_until = now - ran_ns - BASELINE_SAVED_NS;
	env_add(&vm->baseline_until, ran_ns * ONE / greater(t->facts.baseline, 1));
}

/* Adds @ran_ns to its virtual time, which under the rule `vm` is its VM's, and returns that. */
SUBPROG __u64 spare_advance(struct task *t NONNULL, __u64 ran_ns)
{
	struct vm *vm = settings.share_by == SHARE_BY_VM ? vm_of(t) : NULL;
	__u64 *vtime = vm ? &vm->spare_vtime : &t->spare.vtime;
	const __u64 oldest = env_host()->spare_clock - SPARE_LAG_MAX;
	__u32 id = t->facts.group, level;
	__u64 newest;

	t->spare.inverse = USUAL_INVERSE;
	for_range(level, 0, MAX_DEPTH) {
		const struct group *group = env_group(id);

		if (!group)
			break;
		t->spare.inverse =
			lesser(t->spare.inverse * NICE_0_WEIGHT / greater(group->weight, 1) + 1,
			       SPARE_INVERSE_MAX);
		id = group->parent;
	}
	if (!*vtime || (__s64)(*vtime - oldest) < 0)
		*vtime = oldest;
	/* What it has run where no other waited is free. A wide VM is ahead by a slice for each
	 * vCPU. */
	newest =
		env_host()->spare_clock + to_virtual(SPARE_SLICE_NS, t->spare.inverse) *
						  (SPARE_LEAD_SLICES + (vm ? 2 * vm->nr_vcpus : 0));
	if ((__s64)(*vtime - newest) > 0)
		*vtime = newest;
	env_add(vtime, to_virtual(ran_ns, t->spare.inverse));
	return t->spare.key = *vtime;
}

/* @tid is the spare task that the CPU runs or is about to, or 0. */
INLINE void spare_lend(__u32 cpu, __u32 tid)
{
	__u64 *lent = &idle_set_of(cpu)->lent;

	env_cpu(cpu)->own.borrower = tid;
	if (tid)
		ensure_bits(lent, index_bit(cpu));
	else if (*lent & index_bit(cpu))
		env_and(lent, ~index_bit(cpu));
}

/* Whether no other thread of a CPU's core has an ordinary or a real-time task. */
SUBPROG bool spare_core_is_free(__u32 cpu)
{
	const struct idle_set *set = idle_set_of(cpu);

	for_each_sibling(sibling, cpu)
	{
		if (env_cpu(sibling)->shown.tid ||
		    !((set->threads | set->lent) & index_bit(sibling)))
			return false;
	}
	return true;
}

/* An ordinary task starts on a CPU, and takes its whole core back. */
INLINE void spare_reclaim(__u32 cpu)
{
	idle_claim(cpu);
	spare_lend(cpu, 0);
	for_each_sibling(sibling, cpu)
	{
		if (idle_set_of(cpu)->lent & index_bit(sibling))
			env_preempt(sibling);
	}
}

/* Has a CPU of a free core look for work. It counts as lent meanwhile, so the next task goes on. */
SUBPROG bool spare_find_cpu(const struct task *t NONNULL, __u64 now)
{
	const struct wish wish = { .domains = ~0ULL,
				   .near = t->place.cpu,
				   .prospect = PROSPECT_BLOCKED,
				   .reach = DISTANCE_NODE,
				   .whole_core = true,
				   .is_spare = true };
	const __u32 cpu = t->facts.stuck ? t->place.cpu : idle_find(t, &wish, now);

	if (cpu == NO_CPU || !(idle_beside(cpu, true) & ~idle_set_of(cpu)->lent & index_bit(cpu)))
		return false;
	env_cpu(cpu)->asked.boosted = t->tid;
	ensure_bits(&idle_set_of(cpu)->lent, index_bit(cpu));
	env_preempt(cpu);
	return true;
}

INLINE void spare_ensure_review(__u32 domain, __u64 now)
{
	struct domain *d = env_domain(domain);

	if (now <= d->review_at + LOST_AFTER_NS)
		return;
	d->review_at =
		now + SPARE_REVIEW_NS +
		lesser(env_nr_queued(spare_queue(domain)) * SPARE_REVIEW_PER_TASK_NS, SECOND);
	env_start_timer(spare_timer(domain), d->review_at);
}

/* The timer may have rung just before a task was inserted, or may have been lost. */
INLINE void spare_keep_timer(__u32 domain, __u64 now)
{
	if (now <= env_domain(domain)->review_at + LOST_AFTER_NS ||
	    !env_nr_queued(spare_queue(domain)))
		return;
	ensure_bits(&env_host()->has_spare_waiting, bitmap_bit(domain));
	spare_ensure_review(domain, now);
}

/* For a task that is going into its domain's spare queue, by t->spare.key. */
SUBPROG int spare_enqueue(struct task *t NONNULL, __u64 now)
{
	t->spare.is_on = true;
	if (weight_is_shown(t))
		weight_withdraw(t);
	urgency_end(t);
	if (t->place.state != TASK_WAITING)
		place_set_state(t, TASK_WAITING, now);
	spare_advance(t, 0);
	trace(TRACE_QUEUED, t->tid, t->place.cpu, RULE_SPARE, 0);
	ensure_bits(&env_host()->has_spare_waiting, bitmap_bit(t->place.domain));
	spare_ensure_review(t->place.domain, now);
	return spare_find_cpu(t, now);
}

/* A spare task has got a CPU, or keeps it. Returns the slice. */
SUBPROG __u64 spare_go_on(struct task *t NONNULL, __u64 now)
{
	const __u32 cpu = t->place.cpu;
	const __u64 grant_ns = quota_grant_ns(t, now);
	struct cpu *c = env_cpu(cpu);

	if (grant_ns < SPARE_SLICE_NS)
		timer_choose_by(cpu, now + grant_ns, now);
	cores_show_seal(t, c);
	spare_lend(cpu, t->tid);
	if (!c->shown.tid)
		idle_mark(cpu);
	hint_tell(t, now);
	/* Another task may have begun on the core since it was picked, and not have seen it. */
	if (!spare_core_is_free(cpu) || cores_clash_among_spare(t, cpu))
		env_preempt(cpu);
	return SPARE_SLICE_NS - 1;
}

/* The other threads of a core that has just become free do not know of it. */
INLINE void spare_invite_siblings(__u32 cpu)
{
	const struct idle_set *set = idle_set_of(cpu);

	if (!env_host()->has_spare_waiting)
		return;
	for_each_sibling(sibling, cpu)
	{
		if (set->threads & ~set->lent & index_bit(sibling))
			env_wake(sibling);
	}
}

/* Two threads that stop at once each find the core taken. The last to idle chooses again. */
INLINE void spare_look_again(__u32 cpu)
{
	if (env_host()->has_spare_waiting && spare_core_is_free(cpu))
		env_preempt(cpu);
}

/* @exec_ns is the kernel's count of its run time. */
INLINE void spare_settle(struct task *t, __u64 exec_ns)
{
	const __u64 ran_ns = fair_take_run(t, exec_ns);
	struct cpu *c = env_cpu(t->place.cpu);

	bill_run(t, ran_ns, c->own.nr_ipis);
	c->own.nr_ipis = 0;
	c->own.busy_ns += ran_ns;
	quota_charge(t, ran_ns);
	spare_advance(t, ran_ns);
}

/* Unless the CPU goes to the next spare task, a real-time one may be taking it. */
INLINE void spare_stop(struct task *t, __u64 exec_ns)
{
	spare_settle(t, exec_ns);
	if (env_cpu(t->place.cpu)->own.borrower == t->tid)
		spare_lend(t->place.cpu, 0);
	if (!env_cpu(t->place.cpu)->own.borrower)
		idle_claim(t->place.cpu);
}

/* Lets the head of a domain's spare queue challenge the best so far. A move counts against one. */
SUBPROG int spare_survey(__u32 cpu, __u32 domain)
{
	struct pick *pick = &env_cpu(cpu)->own.pick;
	const struct task *t;

	pick->nr_seen = 0;
	for_each_queued(t, spare_queue(domain)) {
		const __s64 lead = (__s64)(env_key() - env_host()->spare_clock);
		const __u64 distance = idle_memory_elsewhere(t, cpu)
					       ? NR_DISTANCES
					       : distance_between(t->place.cpu, cpu);
		const __s64 rank = lead + to_virtual(distance * SPARE_SLICE_NS, t->spare.inverse);

		if (++pick->nr_seen > MAX_TASKS_WALKED)
			break;
		if (!may_run_on(t, cpu) || cores_clash_among_spare(t, cpu))
			continue;
		pick->offers[0] = least(pick->offers[0], lead);
		if (rank < pick->rank) {
			pick->rank = rank;
			pick->tid = t->tid;
			pick->from = domain;
			pick->depth = pick->nr_seen;
		}
	}
	return 0;
}

SUBPROG bool spare_fetch(__u32 cpu)
{
	struct pick *pick = &env_cpu(cpu)->own.pick;
	struct task *t;

	for_each_queued(t, spare_queue(pick->from)) {
		if (t->tid != pick->tid && --pick->depth)
			continue;
		if (t->tid != pick->tid || !env_may_move_to(cpu) || !env_move_here(true))
			break;
		t->spare.is_on = true;
		place_on(t, cpu);
		place_set_state(t, TASK_PICKED, 0);
		cores_show_seal(t, env_cpu(cpu));
		spare_lend(cpu, t->tid);
		return true;
	}
	/* A failed move drops our lock, so a task may have been queued here unseen. */
	env_preempt(cpu);
	return false;
}

/* The whole host reads the clock, so it moves once in a slot at most. */
INLINE void spare_move_clock(__s64 step, __u64 now)
{
	struct host *host = env_host();

	if (step > 0 && now > host->spare_clock_at + SLOT_NS) {
		host->spare_clock_at = now;
		host->spare_clock += step;
	}
}

/*
 * For a CPU that no ordinary task wants. It looks at its own domain, and at one other in turn.
 * Returns whether it keeps @t, which is its spare task if that may go on.
 */
SUBPROG bool spare_choose(__u32 cpu, const struct task *t, __u32 proposed_tid, __u64 now)
{
	const struct task *proposed = proposed_tid ? env_task(proposed_tid) : NULL;
	const __u64 others = env_host()->has_spare_waiting & ~bitmap_bit(domain_of(cpu));
	struct pick *pick = &env_cpu(cpu)->own.pick;

	if (!spare_core_is_free(cpu))
		return false;
	pick->tid = 0;
	pick->rank = t ? (__s64)(t->spare.key - env_host()->spare_clock) : RANK_NOBODY;
	pick->offers[0] = RANK_NOBODY;
	spare_survey(cpu, domain_of(cpu));
	if (others)
		spare_survey(cpu, next_bit(others, now / USEC));
	/* One that has a CPU to itself must not move the clock, or the rest would all lag alike. */
	if (pick->offers[0] != RANK_NOBODY)
		spare_move_clock(t ? least(pick->offers[0], pick->rank) : pick->offers[0], now);
	/* The task for which it was woken may wait behind many that are pinned elsewhere. */
	if (!pick->tid && !t && proposed && proposed->spare.is_on &&
	    proposed->place.state == TASK_WAITING) {
		pick->tid = proposed->tid;
		pick->from = proposed->place.domain;
		pick->depth = env_nr_queued(spare_queue(pick->from)) + 1;
	}
	return !(pick->tid && spare_fetch(cpu)) && t;
}

/* After the choice among ordinary tasks. @t is the CPU's spare task, or NULL. Returns its slice. */
SUBPROG __u64 spare_dispatch(__u32 cpu, struct task *t, __u64 exec_ns, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	const __u32 proposed = c->asked.boosted;
	bool may_go_on;

	if (proposed && !c->shown.tid)
		c->asked.boosted = 0;
	if (t)
		spare_settle(t, exec_ns);
	may_go_on = t && !quota_check(t, now) && spare_applies(t, now) &&
		    !cores_clash_among_spare(t, cpu);
	c->own.borrower = 0;
	if (!c->shown.tid && spare_choose(cpu, may_go_on ? t : NULL, proposed, now) && t)
		return spare_go_on(t, now);
	spare_lend(cpu, c->own.borrower);
	return 0;
}

/* For a task that sleeps, or is queued as an ordinary one. It has forfeited nothing meanwhile. */
INLINE void spare_release(struct task *t)
{
	if (!t->spare.is_on)
		return;
	t->spare.is_on = false;
	fair_place_afresh(t);
}

/* Whether a queued task stays spare. */
SUBPROG bool spare_stays(struct task *t NONNULL, __u64 stall_limit_ns, __u64 now)
{
	if (place_stalled_ns(t, now) >= stall_limit_ns)
		urgency_ask(t, OVERDUE, OVERDUE_RUN_NS, now);
	if (spare_applies(t, now)) {
		spare_find_cpu(t, now);
		return true;
	}
	spare_release(t);
	queue_resume(t, now);
	return false;
}

SUBPROG int spare_review(__u32 domain, __u64 now)
{
	const __u64 limit_ns = lesser(SPARE_STALL_NS + env_nr_queued(spare_queue(domain)) *
							       SPARE_STALL_PER_TASK_NS,
				      OVERDUE_MAX_NS);
	struct task *t;

	for_each_queued(t, spare_queue(domain)) {
		if (!spare_stays(t, env_has_new_facts() ? 0 : limit_ns, now))
			env_requeue(t->place.cpu, rank_queue_key(t, now));
	}
	return 0;
}

/* Only a CPU that is choosing can move tasks. One that no ordinary task has does it, if any. */
SUBPROG int spare_ring(__u32 domain, __u64 now)
{
	struct domain *d = env_domain(domain);
	__u32 n;

	env_exchange(&d->review_at, 0);
	if (!env_nr_queued(spare_queue(domain)))
		env_and(&env_host()->has_spare_waiting, ~bitmap_bit(domain));
	spare_keep_timer(domain, now);
	if (!d->review_at)
		return 0;
	d->reviews = true;
	for_range(n, 0, MAX_CPUS_TRIED) {
		const __u32 cpu = cpu_at(domain, next_bit(all_of(domain), now / USEC + n));

		if (is_idle(cpu) || n == MAX_CPUS_TRIED - 1) {
			env_preempt(cpu);
			break;
		}
	}
	return 0;
}
