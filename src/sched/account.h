/* SPDX-License-Identifier: GPL-2.0-only */
/* A task's state, and the counters that follow from it. */
#pragma once

#include "sched/weight.h"

#define BILL_EVERY_NS (8 * MSEC)

INLINE void count(__u64 *counter, __u64 amount)
{
	if (amount)
		env_add(counter, amount);
}

/* Adds to its VM's counters. A task saves up, as its siblings write them too. */
SUBPROG int bill(struct task *t NONNULL)
{
	struct vm *vm = vm_of(t);

	if (vm && t->facts.role < NR_ROLES) {
		struct role_times *times = &vm->counters.roles[t->facts.role];
		struct vcpu *vcpu =
			t->bill.unbilled_spins ? env_vcpu(t->facts.vm, t->facts.vcpu_id) : NULL;

		count(&times->run_ns, t->bill.unbilled.run_ns);
		count(&times->wait_ns, t->bill.unbilled.wait_ns);
		count(&times->throttled_ns, t->bill.unbilled.throttled_ns);
		count(&vm->counters.spins, t->bill.unbilled_spins);
		count(&vm->counters.ipis, t->bill.unbilled_ipis);
		if (vcpu)
			vcpu->spins += t->bill.unbilled_spins;
	}
	t->bill.unbilled = (struct role_times){};
	t->bill.unbilled_spins = t->bill.unbilled_ipis = 0;
	return 0;
}

/* Before a task ends, or joins or leaves a VM. */
INLINE void sched_detach(struct task *t)
{
	bill(t);
	withdraw(t);
}

INLINE void bill_if_due(struct task *t)
{
	if (t->bill.unbilled.run_ns + t->bill.unbilled.wait_ns + t->bill.unbilled.throttled_ns >=
	    BILL_EVERY_NS)
		bill(t);
}

SUBPROG int set_state(struct task *t NONNULL, enum task_state state, __u64 now)
{
	const bool was_waiting = t->place.state == TASK_WAITING;
	const __u64 spent_ns = excess(now, t->place.state_since);
	struct vm *vm;
	__u64 *word;

	if (was_waiting) {
		t->bill.unbilled.wait_ns += spent_ns;
		t->load.runnable_ns += spent_ns;
	} else if (t->place.state == TASK_THROTTLED) {
		t->bill.unbilled.throttled_ns += spent_ns;
	}
	t->place.state = state;
	t->place.state_since = now;
	trace(TRACE_STATE, t->tid, t->place.cpu, state, 0);

	vm = was_waiting != (state == TASK_WAITING) ? vm_of_vcpu(t) : NULL;
	if (!vm)
		return 0;
	word = &vm->waiting[bounded(t->facts.vcpu_id / 64, BITMAP_WORDS(MAX_VCPU_IDS))];
	if (was_waiting) {
		env_and(word, ~bitmap_bit(t->facts.vcpu_id));
		count(&vm->counters.waits[wait_bucket(spent_ns)], 1);
	} else {
		env_or(word, bitmap_bit(t->facts.vcpu_id));
	}
	env_add(&vm->nr_waiting, was_waiting ? -1 : 1);
	return 0;
}
