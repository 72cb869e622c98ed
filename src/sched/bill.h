/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A VM's counters. All of its threads add to them, so each saves up its own part, and bills that
 * when its facts are reread.
 */
#pragma once

#include "sched/lookup.h"

/* A task that falls asleep may not be reread for long, and takes no more than this with it. */
#define UNBILLED_MAX_NS (8 * MSEC)

INLINE void bill_add(__u64 *counter, __u64 amount)
{
	if (amount)
		env_add(counter, amount);
}

SUBPROG int bill(struct task *t NONNULL)
{
	struct vm *vm = vm_of(t);

	if (vm && t->facts.role < NR_ROLES) {
		struct role_times *times = &vm->counters.roles[t->facts.role];
		struct vcpu *vcpu = t->bill.spins ? env_vcpu(t->facts.vm, t->facts.vcpu_id) : NULL;

		bill_add(&times->run_ns, t->bill.times.run_ns);
		bill_add(&times->wait_ns, t->bill.times.wait_ns);
		bill_add(&times->throttled_ns, t->bill.times.throttled_ns);
		bill_add(&vm->counters.spins, t->bill.spins);
		bill_add(&vm->counters.ipis, t->bill.ipis);
		for (__u32 bucket = 0; bucket < NR_WAIT_BUCKETS; bucket++)
			bill_add(&vm->counters.waits[bucket], t->bill.waits[bucket]);
		if (vcpu)
			vcpu->spins += t->bill.spins;
	}
	t->bill = (struct task_bill){};
	return 0;
}

INLINE void bill_before_sleep(struct task *t)
{
	const struct role_times *times = &t->bill.times;

	if (times->run_ns + times->wait_ns + times->throttled_ns >= UNBILLED_MAX_NS)
		bill(t);
}

INLINE void bill_run(struct task *t, __u64 ran_ns, __u32 nr_ipis)
{
	t->bill.times.run_ns += ran_ns;
	t->bill.ipis += t->facts.is_vcpu ? nr_ipis : 0;
}

INLINE void bill_wait(struct task *t, __u64 waited_ns)
{
	const __u64 bucket = bounded(wait_bucket(waited_ns), 16);

	t->bill.times.wait_ns += waited_ns;
	if (t->facts.is_vcpu && bucket < NR_WAIT_BUCKETS)
		t->bill.waits[bucket]++;
}

INLINE void bill_throttled(struct task *t, __u64 throttled_ns)
{
	t->bill.times.throttled_ns += throttled_ns;
}

INLINE void bill_spin(struct task *t)
{
	t->bill.spins++;
}
