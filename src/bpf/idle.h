/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds idle CPUs. None may stay idle while a task that may run there waits. */
#pragma once

#include "bpf/alarm.h"
#include "bpf/scatter.h"

/* Which idle CPUs will do: of the first to the last nearest to one CPU. */
struct wish {
	__u32 near;
	__u32 first;
	__u32 limit;
	bool whole_core;
	enum prospect prospect; /* the worst */
};

INLINE struct wish wish_near(__u32 cpu, bool whole_core, enum prospect prospect)
{
	return (struct wish){ cpu, 0, settings.nr_cpus, whole_core, prospect };
}

INLINE struct wish wish_other_than(__u32 cpu, bool whole_core, enum prospect prospect)
{
	return (struct wish){ cpu, 1, settings.nr_cpus, whole_core, prospect };
}

INLINE struct wish wish_only(__u32 cpu)
{
	return (struct wish){ cpu, 0, 1, false, PROSPECT_BLOCKED };
}

/* A whole core only: sharing one costs more than distant memory does. */
INLINE struct wish wish_home(const struct task *t)
{
	return (struct wish){ home_cpu(t), 0, t->home.count, true, PROSPECT_BLOCKED };
}

INLINE bool may_use_idle_cpu(struct task_struct *p)
{
	const struct cpumask *idle = scx_bpf_get_idle_cpumask();
	bool found = bpf_cpumask_intersects(idle, p->cpus_ptr);

	scx_bpf_put_idle_cpumask(idle);
	return found;
}

/* Returns NO_CPU if there is none. A CPU that is claimed must then be given a task, or woken. */
INLINE __u32 find_idle(struct task_struct *p, struct wish wish, bool claim, __u64 now)
{
	const struct hint_page *hints = wish.prospect < PROSPECT_BLOCKED ? guest_hints(now) : NULL;
	const struct cpumask *idle =
		wish.whole_core ? scx_bpf_get_idle_smtmask() : scx_bpf_get_idle_cpumask();
	__u32 found = NO_CPU, n;

	if (bpf_cpumask_intersects(idle, p->cpus_ptr)) {
		bpf_for(n, wish.first, wish.limit) {
			__u32 cpu = nearby_cpu(wish.near, n);

			if (bpf_cpumask_test_cpu(cpu, idle) &&
			    bpf_cpumask_test_cpu(cpu, p->cpus_ptr) &&
			    (!hints || prospect_in(hints, cpu) <= wish.prospect) &&
			    (!claim || scx_bpf_test_and_clear_cpu_idle((__s32)cpu))) {
				found = cpu;
				break;
			}
		}
	}
	scx_bpf_put_idle_cpumask(idle);
	return found;
}

/*
 * A guest gives no task to a vCPU that would wait. The task queues on one that runs; if the other
 * is woken to fetch it, whichever is free first has it.
 */
INLINE __u32 claim_idle_vcpu(struct task_struct *p, __u32 prev, __u64 now)
{
	__u32 cpu = find_idle(p, wish_near(prev, true, PROSPECT_CLEAR), true, now);

	if (cpu == NO_CPU)
		cpu = find_idle(p, wish_near(prev, false, PROSPECT_CLEAR), true, now);
	/* Any other that is contended and idle is about to halt, and will then have to wait. */
	if (cpu == NO_CPU)
		cpu = find_idle(p, wish_only(bpf_get_smp_processor_id()), true, now);
	return cpu;
}

/* For a waking task. Returns NO_CPU if it has to queue. */
INLINE __u32 claim_idle_cpu(struct task_struct *p, const struct task *t, __u32 prev,
			    __u64 wake_flags, __u64 now)
{
	bool idle = false;
	__u32 cpu;

	if (guest_hints(now))
		return claim_idle_vcpu(p, prev, now);
	cpu = is_away(t, prev) ? find_idle(p, wish_home(t), true, now) : NO_CPU;
	if (cpu != NO_CPU)
		return cpu;
	/* A waker that claims to be about to sleep often is not, and its CPU is not idle. */
	cpu = scx_bpf_select_cpu_dfl(p, (__s32)prev, wake_flags & ~WAKE(SYNC), &idle);
	return idle ? cpu : NO_CPU;
}

INLINE bool wake_idle(struct task_struct *p, struct wish wish, __u64 now)
{
	__u32 cpu = find_idle(p, wish, true, now);

	if (cpu != NO_CPU)
		scx_bpf_kick_cpu((__s32)cpu, KICK(IDLE));
	return cpu != NO_CPU;
}

/*
 * Whether a task that is being queued will run sooner here than on a vCPU that waits for its host.
 * That holds for short bursts of work. Once a turn runs out here, the task that loses is offered.
 */
SUBPROG bool is_next_on_clear_vcpu(const struct task *t __arg_nonnull, __u32 cpu, __u64 now)
{
	bool in_a_burst = t->self.just_woken || t->cut_short;

	return in_a_burst && !nr_waiting_on(cpu) && !is_taken(cpu, now) &&
	       prospect_of(cpu, now) == PROSPECT_CLEAR;
}

/* Wakes an idle CPU to fetch a waiting task: a whole core if there is one, and the nearest. */
INLINE bool wake_idle_cpu_for(struct task_struct *p, const struct task *t, __u32 from, __u64 now)
{
	if (!may_use_idle_cpu(p))
		return false;
	if ((is_away(t, from) && wake_idle(p, wish_home(t), now)) ||
	    wake_idle(p, wish_other_than(from, true, PROSPECT_CLEAR), now))
		return true;
	if (settings.hint_role == HINT_READER) {
		if (wake_idle(p, wish_other_than(from, false, PROSPECT_CLEAR), now))
			return true;
		if (is_next_on_clear_vcpu(t, from, now))
			return false;
	}
	return wake_idle(p, wish_other_than(from, false, PROSPECT_BLOCKED), now);
}

/* Of two busy threads of a core only the second may go, or both would. */
SUBPROG bool shares_busy_core(__u32 cpu, __u64 now)
{
	struct place place = place_of(cpu);
	struct cpu *other =
		place.thread ? cpu_of(settings.cpu_of_rank[bounded(place.rank - 1, MAX_CPUS)])
			     : NULL;

	return other && other->current.claim.tid &&
	       !usage_is_light(other->current.claim.usage, now);
}

/* Whether a running task would be better off on some idle CPU, and on which. */
SUBPROG bool wishes_to_move(const struct task *t __arg_nonnull, __u32 cpu, __u64 now,
			    struct wish *ret __arg_nonnull)
{
	if (prospect_of(cpu, now) != PROSPECT_CLEAR)
		*ret = wish_other_than(cpu, false, PROSPECT_CLEAR);
	else if (shares_busy_core(cpu, now))
		*ret = wish_other_than(cpu, true, PROSPECT_CLEAR);
	else if (is_away(t, cpu))
		*ret = wish_home(t);
	else
		return false;
	return true;
}

INLINE bool should_step_aside(struct task_struct *p, const struct task *t, __u32 cpu, __u64 now)
{
	struct wish wish = {};

	return wishes_to_move(t, cpu, now, &wish) && find_idle(p, wish, false, now) != NO_CPU;
}

/* Leaves this CPU idle, for the better one to fetch the task. The alarm is for if it does not. */
INLINE bool step_aside(struct task_struct *p, const struct task *t, __u32 cpu, __u64 now)
{
	struct wish wish = {};

	if (!wishes_to_move(t, cpu, now, &wish) || !wake_idle(p, wish, now))
		return false;
	alarm_by(cpu, now + TURN_NS, now);
	return true;
}
