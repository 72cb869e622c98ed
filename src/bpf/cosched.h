/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens a VM's window, and calls its waiting vCPUs into it. */
#pragma once

#include "bpf/scatter.h"

INLINE struct vm *coscheduled_vm(const struct task *t)
{
	return enabled(t, MECHANISM_COSCHED) ? vm_of_vcpu(t) : NULL;
}

/* Before a waiting task enters a contest. */
INLINE void cosched_look(struct task *t, __u64 now)
{
	struct vm *vm = coscheduled_vm(t);

	t->self.window = vm ? window_seen_at(&vm->window, now) : (struct window){};
}

/* A class sets its own length of turn, and a quota allows none longer than usual. */
SUBPROG int cosched_size_turn(struct task *t __arg_nonnull, struct vm *vm __arg_nonnull, __u64 now)
{
	if (t->contact.unbilled_ns)
		usage_charge(&vm->contact, t->contact.unbilled_ns, now);
	t->contact.unbilled_ns = 0;
	if (t->class == CLASS_NORMAL)
		t->self.turn_us = t->capped ? 0
					    : cosched_turn_us(vm->contact, vm->usage,
							      t->self.claim.usage, now);
	return 0;
}

/* The opener stands in for its siblings, so that no CPU is interrupted only to refuse. */
SUBPROG int cosched_call(const struct task *opener __arg_nonnull, __u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (!c)
		return 0;
	if (!c->current.claim.tid || now >= c->current.turn_end)
		c->called_by = opener->self.claim.vm;
	else if (!claims_share_vm(&opener->self.claim, &c->current.claim) &&
		 beats_current(&opener->self, c, now))
		reconsider(cpu);
	return 0;
}

/* A CPU that is between turns is not interrupted. It may have chosen just too early, though. */
INLINE void cosched_answer(struct cpu *c, __u32 cpu)
{
	if (c->called_by && c->called_by != c->current.claim.vm)
		reconsider(cpu);
	c->called_by = 0;
}

/* For a task whose turn begins. Returns when that turn ends. */
SUBPROG __u64 cosched_join(struct task *t __arg_nonnull, __u64 now)
{
	struct vm *vm = coscheduled_vm(t);
	__u32 word;
	__u64 end;

	if (vm && vm->nr_vcpus > 1)
		cosched_size_turn(t, vm, now);
	t->self.window = vm ? window_seen_at(&vm->window, now) : (struct window){};
	end = contender_turn_end(&t->self, now, settings.tick_ns);
	/* An exception does not bring its siblings along. */
	if (t->self.window.end || !vm || vm->nr_vcpus < 2 || contender_is_exception(&t->self, now))
		return end;

	t->self.window = (struct window){ now, end };
	vm->window = t->self.window;
	bpf_for(word, 0, vm->nr_waiting ? seat_word(settings.nr_cpu_ids - 1) + 1 : 0) {
		__u64 seats = vm->seats.words[bounded(word, SEAT_WORDS)];

		for (__u32 i = 0; seats && i < SEATS_PER_WORD; i++) {
			__u32 cpu = word * SEATS_PER_WORD + i;

			if (seats_in_word(seats, cpu) && cpu != t->seat)
				cosched_call(t, cpu, now);
		}
	}
	return end;
}
