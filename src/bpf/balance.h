/* SPDX-License-Identifier: GPL-2.0-only */
/* Moves waiting tasks between CPUs: to idle ones, away from siblings, and for fairness. */
#pragma once

#include "bpf/idle.h"
#include "bpf/pick.h"
#include "policy/balance.h"

INLINE struct pull pull_between(const struct task *t, __u32 to, enum distance distance)
{
	struct vm *vm = scattered_vm(t);

	return (struct pull){ distance_for(t, to, distance), siblings_on(vm, t, t->seat),
			      siblings_on(vm, t, to) };
}

/* Of the nth nearest CPU and the best so far, the one whose task t should rather displace. */
SUBPROG __u32 weaker_cpu(const struct task *t __arg_nonnull, __u32 n, __u32 best, __u64 now)
{
	__u32 cpu = nearby_cpu(t->seat, n);
	struct cpu *c = cpu_of(cpu), *other = cpu_of(best);
	struct place place = place_of(t->seat);
	struct pull pull = pull_between(t, cpu, nearby_distance(&place, n));
	struct match match = {};

	if (!c || !c->current.claim.tid ||
	    !balance_may_push(&t->self.claim, &c->current, &pull, now))
		return best;
	match_gather(&t->self.claim, &c->current.claim, now, &match);
	if (!balance_pulls(&t->self, &c->current, &pull, &match, now))
		return best;
	if (!other)
		return cpu;
	match_gather(&other->current.claim, &c->current.claim, now, &match);
	return standing_is_behind(match.challenger, match.holder) ? cpu : best;
}

SUBPROG __u32 draw_neighbour(__u32 cpu)
{
	struct place place = place_of(cpu);

	return balance_neighbour(&place, bpf_get_prandom_u32());
}

INLINE void push(struct task_struct *p, const struct task *t, __u32 cpu, __u64 now)
{
	__u32 best = NO_CPU, last = 0;

	bpf_repeat(balance_push_draws(&t->self, settings.nr_cpus, now)) {
		__u32 n = draw_neighbour(cpu);

		if (n != last && bpf_cpumask_test_cpu(nearby_cpu(cpu, n), p->cpus_ptr))
			best = weaker_cpu(t, n, best, now);
		last = n;
	}
	if (best != NO_CPU)
		invite(t, cpu, best);
}

/* Finds a waiting task somewhere better to be, if there is such a place. */
INLINE void offer(struct task_struct *p, const struct task *t, __u32 cpu, bool only_idle, __u64 now)
{
	if (p->nr_cpus_allowed > 1 && !wake_idle_cpu_for(p, t, cpu, now) && !only_idle &&
	    !unstack(p, t, cpu, now))
		push(p, t, cpu, now);
}

/* What was true when a task was queued may have changed: a CPU went idle, a sibling slept. */
SUBPROG int offer_waiting(__u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(bpf_get_smp_processor_id());

	if (!c)
		return 0;
	c->nr_offered = 0;
	for_each_queued(p, run_queue(cpu)) {
		struct task *t = task_in_queue(p);

		if (t)
			offer(p, t, cpu, false, now);
		if (++c->nr_offered >= QUEUE_WINDOW)
			break;
	}
	return 0;
}

/* The nth nearest CPU has a task waiting. Is it to run here rather than our own choice? */
SUBPROG bool is_worth_pulling(const struct task *t __arg_nonnull, __u32 cpu, __u32 n, __u64 now)
{
	struct cpu *c = cpu_of(cpu);
	struct place place = place_of(cpu);
	struct pull pull = pull_between(t, cpu, nearby_distance(&place, n));
	struct match match = {};

	if (!c)
		return false;
	pull.stranded = excess(now, t->self.waiting_since) > TURN_NS && is_taken(t->seat, now);
	if (!balance_may_pull(&t->self, &c->pick.best, &pull, now))
		return false;
	match_gather(&t->self.claim, &c->pick.best.claim, now, &match);
	return balance_pulls(&t->self, &c->pick.best, &pull, &match, now);
}

/* Takes the best task from the nth nearest CPU: any if we would idle, else one that is behind. */
SUBPROG bool pull_from(__u32 cpu, __u32 n, bool idle, __u64 now)
{
	__u32 from = nearby_cpu(cpu, n);
	struct cpu *c = cpu_of(cpu);
	struct pick *pick;

	if (!c || !is_crowded(from))
		return false;
	pick = &c->remote_pick;
	pick_reset(pick, 0);
	for_each_queued(p, run_queue(from)) {
		struct task *t = may_move_to(p, cpu) ? task_in_queue(p) : NULL;

		/* Even a throttled task leaves a taken CPU, to be parked where it can be woken. */
		if (t && (!parks_until(t, now) || is_taken(from, now)) &&
		    (idle || is_worth_pulling(t, cpu, n, now)))
			pick_consider(pick, t, false, now);
		/* An idle CPU has the time to look past any number of pinned tasks. */
		if ((idle ? pick->nr_seen : ++pick->nr_waiting) >= QUEUE_WINDOW)
			break;
	}
	return pick->best.claim.tid && fetch(cpu, from, pick->best.claim.tid, GRANT_TURN);
}

SUBPROG bool pull_for_idle(__u32 cpu, __u64 now)
{
	__u32 n;

	bpf_for(n, 1, any_crowded() ? settings.nr_cpus : 0) {
		if (pull_from(cpu, n, true, now))
			return true;
	}
	return false;
}

/* Returns n for the nth nearest CPU, or 0. */
SUBPROG __u32 draw_crowded_neighbour(__u32 cpu)
{
	for (int draw = 0; draw < BALANCE_DRAWS; draw++) {
		__u32 n = draw_neighbour(cpu);

		if (is_crowded(nearby_cpu(cpu, n)))
			return n;
	}
	return 0;
}

INLINE bool pull_for_fairness(__u32 cpu, __u64 now)
{
	__u32 n = draw_crowded_neighbour(cpu);

	return n && pull_from(cpu, n, false, now);
}

INLINE void unpark_for_other(struct cpu *c, __u64 now)
{
	__u32 other = bounded(c->unparks_for - 1, MAX_CPUS);

	c->unparks_for = 0;
	if (!is_taken(other, now))
		return;
	unpark(other, true, now);
	offer_waiting(other, now);
	reconsider(other); /* It may only have been slow to wake. */
}
