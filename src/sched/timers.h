/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A domain's timer starts its slots, and runs only while a task waits. A CPU's alarm ends a run
 * between ticks. Timers get lost in hotplug, so one that is late counts as off.
 */
#pragma once

#include "sched/lookup.h"

#define LOST_AFTER_NS (2 * SLOT_NS)
/*
 * For a probe to have returned. A kick would preempt the thread inside it, and until that ran again
 * it could not migrate, and the probe would be dead on this CPU.
 */
#define SOON_NS (10 * USEC)

/* Slots start at the same moments in all domains. A timer may be a little early, or late. */
INLINE __u64 timer_slot_at(__u64 now)
{
	return (now + SLOT_NS / 8) / SLOT_NS;
}

INLINE void timer_start(__u32 domain, __u64 now)
{
	const __u64 at = (timer_slot_at(now) + 1) * SLOT_NS;

	env_domain(domain)->timer_at = at;
	env_start_timer(domain, at);
}

/*
 * A timer rings on the CPU that has started it, and a planner must not hold up another domain. So
 * a stranger only makes @cpu choose, which then comes here itself.
 */
INLINE void timer_ensure(__u32 cpu, __u64 now)
{
	if (now <= env_domain(domain_of(cpu))->timer_at + LOST_AFTER_NS)
		return;
	if (LAYOUT.nr_domains == 1 || domain_of(env_this_cpu()) == domain_of(cpu))
		timer_start(domain_of(cpu), now);
	else
		env_preempt(cpu);
}

/* Whether a task has begun to wait, or has been throttled, that no plan is sure to have seen. */
INLINE bool timer_has_news(const struct domain *d)
{
	return d->wanted || (d->throttled_at && d->throttled_at + SLOT_NS > d->planned_at);
}

/* Alarms are never cancelled: one that rings in vain costs less than reprogramming the timer. */
SUBPROG int timer_choose_by(__u32 cpu, __u64 at, __u64 now)
{
	struct cpu_asked *asked = &env_cpu(cpu)->asked;

	if (!asked->choose_by || at < asked->choose_by)
		asked->choose_by = at;
	if (asked->alarm_at > asked->choose_by || now > asked->alarm_at + LOST_AFTER_NS) {
		asked->alarm_at = asked->choose_by;
		env_start_alarm(cpu, asked->choose_by);
	}
	return 0;
}

/* A CPU is choosing, or is about to. */
INLINE void timer_note_choice(struct cpu *c)
{
	if (c->asked.choose_by)
		c->asked.choose_by = 0;
}

/* Returns whether the CPU is about to choose. */
INLINE bool sched_alarm(__u32 cpu, __u64 now)
{
	struct cpu_asked *asked = &env_cpu(cpu)->asked;
	const __u64 choose_by = asked->choose_by;

	asked->alarm_at = 0;
	if (choose_by > now)
		timer_choose_by(cpu, choose_by, now);
	else if (choose_by)
		env_preempt(cpu);
	return choose_by && choose_by <= now;
}
