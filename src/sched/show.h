/* SPDX-License-Identifier: GPL-2.0-only */
/* What a CPU shows the others of its task, so that they need not look that up. */
#pragma once

#include "sched/cores.h"

/* Whoever is displaced by a run of this length is back sooner than it could have moved. */
#define BRIEF_NS (2 * MOVE_CORE_NS)

SUBPROG int show_task(const struct task *t NONNULL, __u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	c->shown.tid = t->tid;
	c->shown.class = rank_own_class(t, now);
	c->shown.deadline = t->fair.deadline;
	c->shown.inverse = t->load.inverse;
	c->shown.charged_at = now;
	c->shown.burst_ns = fair_burst_ns(t, t->fair.awake_ns);
	c->shown.vm = t->facts.is_vcpu ? t->facts.vm : 0;
	c->shown.kin = t->facts.background || t->facts.is_kthread ? 0 : kin_of(t);
	c->shown.is_background =
		t->facts.background && !t->facts.reserve &&
		(!is_contended(cpu) || (__s64)(t->fair.deadline - c->orders.clock) >
					       to_virtual(CREDIT_NS / 2, c->orders.scale));
	if (LAYOUT.has_smt)
		cores_show_seal(t, c);
	return 0;
}

/*
 * Before a task is charged. The planner adds the time since then to its virtual time, and would
 * otherwise count a slice twice, and move the clock past the task.
 */
INLINE void show_charge(struct cpu *c, __u64 now)
{
	c->shown.charged_at = now;
}

INLINE void show_nobody(struct cpu *c)
{
	c->shown.tid = c->shown.kin = 0;
	c->shown.vm = 0;
	c->shown.class = NOBODY;
}

INLINE void show_switching(struct cpu *c, bool is_switching)
{
	c->shown.is_switching = is_switching;
}

INLINE void show_switched(struct cpu *c, __u64 now)
{
	c->shown.switched_at = now;
	c->shown.polls_until = 0;
	c->shown.is_switching = false;
	c->shown.is_tickless = true;
}

/* A request from another CPU ends a poll too, and so writes this without the lock. */
INLINE void show_polling(struct cpu *c, __u64 until)
{
	c->shown.polls_until = until;
}

/* The kernel stops the tick only at a switch. Returns whether it is still off. */
INLINE bool show_keep_tickless(struct cpu *c, bool needs_no_tick)
{
	c->shown.is_tickless &= needs_no_tick;
	return c->shown.is_tickless;
}

/* Whether a CPU's task has cut in for less than @ns, so that the one behind it will soon be back.
 */
INLINE bool show_ends_within(const struct cpu *c, __u64 ns, __u64 now)
{
	return c->shown.class == CUTS_IN && c->shown.burst_ns < ns &&
	       now < c->shown.charged_at + ns;
}

INLINE bool show_is_brief(const struct cpu *c, __u64 now)
{
	return show_ends_within(c, BRIEF_NS, now);
}

/*
 * Whether a task with @rank waits out the run on @cpu, if no CPU is idle. To take another would
 * only pass the wait on, at the price of a move. That is worth it for a task that would lose share.
 */
INLINE bool show_is_worth_waiting(__u32 cpu, __s64 rank, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);

	return show_ends_within(c, SHORT_NS, now) &&
	       (show_is_brief(c, now) || rank_class(rank) == LIGHT || rank_is_greedy(rank, cpu));
}
