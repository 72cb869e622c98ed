/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps tasks that wake each other in turn on one CPU, when none is idle. */
#pragma once

#include "bpf/queue.h"
#include "policy/relay.h"

/* On the waker's CPU. One task follows it, or a broadcast would pile all its readers there. */
SUBPROG bool relay_admits(const struct task *t __arg_nonnull, __u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (!c || !c->current.claim.tid ||
	    !relay_goes_on(&t->self.claim, &c->current.claim, c->woken_at, nr_waiting_on(cpu), now))
		return false;
	c->woken_at = 0;
	return true;
}

INLINE bool relay_join(struct task_struct *p, struct task *t, __u64 wake_flags, __u64 now)
{
	__u32 cpu = bpf_get_smp_processor_id();

	t->follows_waker = wake_flags & WAKE(SYNC) && bpf_cpumask_test_cpu(cpu, p->cpus_ptr) &&
			   relay_admits(t, cpu, now);
	return t->follows_waker;
}
