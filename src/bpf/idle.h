/* SPDX-License-Identifier: GPL-2.0-only */
/* No CPU idles while a task that may run there waits. */
#pragma once

#include "bpf/alarm.h"

INLINE bool wake_nearest_of(const struct cpumask *idle, struct task_struct *p, __u32 from)
{
	__u32 n;

	if (!bpf_cpumask_intersects(idle, p->cpus_ptr))
		return false;
	bpf_for(n, 1, settings.nr_cpus) {
		__u32 cpu = nearby_cpu(from, n);

		if (bpf_cpumask_test_cpu(cpu, idle) && bpf_cpumask_test_cpu(cpu, p->cpus_ptr) &&
		    scx_bpf_test_and_clear_cpu_idle((__s32)cpu)) {
			scx_bpf_kick_cpu((__s32)cpu, KICK(IDLE));
			return true;
		}
	}
	return false;
}

/* Wakes an idle CPU to fetch a waiting task: a whole core if there is one, and the nearest. */
INLINE bool wake_idle_cpu_for(struct task_struct *p, __u32 from)
{
	const struct cpumask *cores = scx_bpf_get_idle_smtmask();
	const struct cpumask *threads = scx_bpf_get_idle_cpumask();
	bool woken = wake_nearest_of(cores, p, from) || wake_nearest_of(threads, p, from);

	scx_bpf_put_idle_cpumask(threads);
	scx_bpf_put_idle_cpumask(cores);
	return woken;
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

/* Whether a running task should leave a core that it shares for one that is idle. */
INLINE bool should_step_aside(struct task_struct *p, __u32 cpu, __u64 now)
{
	const struct cpumask *cores;
	bool found;

	if (!shares_busy_core(cpu, now))
		return false;
	cores = scx_bpf_get_idle_smtmask();
	found = bpf_cpumask_intersects(cores, p->cpus_ptr);
	scx_bpf_put_idle_cpumask(cores);
	return found;
}

/* Leaves this CPU idle, for an idle core to fetch the task. The alarm is for if it does not. */
INLINE bool step_aside(struct task_struct *p, __u32 cpu, __u64 now)
{
	const struct cpumask *cores = scx_bpf_get_idle_smtmask();
	bool woken = wake_nearest_of(cores, p, cpu);

	scx_bpf_put_idle_cpumask(cores);
	if (woken)
		alarm_by(cpu, now + TURN_NS, now);
	return woken;
}
