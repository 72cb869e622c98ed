/* SPDX-License-Identifier: GPL-2.0-only */
/* No CPU idles while a task that may run there waits. */
#pragma once

#include "bpf/state.h"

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
