/* SPDX-License-Identifier: GPL-2.0-only */
/* A task's state, the CPU that it belongs to, and the domain in which it should queue. */
#pragma once

#include "sched/bill.h"
#include "sched/fair.h"

/* See place_wake(). Both are far below the sleeps of a vCPU that only takes a sibling's odd IPI. */
#define BARRIER_BURSTS 4
#define HELD_BURSTS 64

INLINE void place_init(struct task *t, __u64 now)
{
	t->place.cpu = t->place.last_cpu = NO_CPU;
	t->place.since = t->place.last_ran_at = t->place.woke_at = now;
}

/* The environment has changed t->facts.cpus. */
SUBPROG int place_affinity_changed(struct task *t NONNULL)
{
	__u32 domain;

	t->place.domains = t->place.whole_domains = 0;
	for_range(domain, 0, LAYOUT.nr_domains) {
		__u64 allowed = 0, denied = 0;

		for (__u32 word = 0; word < nr_cpu_words() && word < CPU_WORDS; word++) {
			allowed |= extent_of(domain)->cpus.words[word] & t->facts.cpus.words[word];
			denied |= extent_of(domain)->cpus.words[word] & ~t->facts.cpus.words[word];
		}
		t->place.domains |= allowed ? bitmap_bit(domain) : 0;
		t->place.whole_domains |= denied ? 0 : bitmap_bit(domain);
	}
	t->place.allowed = allowed_in(t, t->place.domain);
	t->place.destination = t->place.domain;
	return 0;
}

SUBPROG int place_migrate(struct task *t NONNULL, __u32 cpu)
{
	const __u32 from = t->place.cpu;
	const bool crosses = from == NO_CPU || domain_of(cpu) != t->place.domain;

	t->place.cpu = cpu;
	fair_migrate(t, from);
	if (crosses) {
		t->place.destination = t->place.domain = domain_of(cpu);
		t->place.allowed = allowed_in(t, t->place.domain);
		t->place.obeyed = t->asked.away_until;
		fair_place(t);
	}
	return 0;
}

INLINE void place_on(struct task *t, __u32 cpu)
{
	if (t->place.cpu != cpu)
		place_migrate(t, cpu);
}

/* For the states that last: ends the wait or the throttling that went before. */
SUBPROG int place_account(struct task *t NONNULL, enum task_state state, __u64 now)
{
	const __u64 spent_ns = excess(now, t->place.since);

	if (t->place.is_waiting && t->spare.is_on) {
		bill_wait(t, spent_ns);
	} else if (t->place.is_waiting) {
		bill_wait(t, spent_ns);
		weight_note_wait(t, spent_ns);
		fair_note_wait(t, spent_ns);
	} else if (t->place.state == TASK_THROTTLED) {
		bill_throttled(t, spent_ns);
	}
	t->place.is_waiting = state == TASK_WAITING;
	t->place.since = now;
	trace(TRACE_STATE, t->tid, t->place.cpu, state, 0);
	return 0;
}

INLINE void place_set_state(struct task *t, enum task_state state, __u64 now)
{
	env_check_transition(t, state);
	if (state <= TASK_RUNNING && !(state == TASK_WAITING && t->place.is_waiting))
		place_account(t, state, now);
	t->place.state = state;
	if (state == TASK_WOKEN) {
		t->place.woke_at = now;
		t->place.has_woken = true;
	} else if (state == TASK_RUNNING) {
		t->place.last_cpu = t->place.cpu;
		t->place.has_woken = false;
	} else if (state == TASK_STOPPED) {
		t->place.last_ran_at = now;
	}
}

/*
 * A vCPU that a sibling wakes is as busy as one that spins meanwhile, until the sibling got its
 * CPU. In a whole gang it is so for a few of its bursts in any case.
 */
INLINE void place_wake(struct task *t, bool is_by_sibling, __u64 now)
{
	t->place.is_woken_by_sibling = is_by_sibling;
	if (is_by_sibling && is_contended(t->place.cpu)) {
		const __u64 burst_ns = fair_burst_ns(t, 0);
		const __u64 held_ns =
			lesser(excess(env_cpu(env_this_cpu())->shown.switched_at, t->place.since),
			       HELD_BURSTS * burst_ns);

		weight_note_wait(
			t, lesser(excess(now, t->place.since),
				  held_ns + (t->place.is_whole ? BARRIER_BURSTS * burst_ns : 0)));
	}
	place_set_state(t, TASK_WOKEN, now);
}

/* For how long it has been runnable without running, as the kernel's watchdog counts that. */
INLINE __u64 place_stalled_ns(const struct task *t, __u64 now)
{
	return excess(now, greater(t->place.last_ran_at, t->place.woke_at));
}

/* Whether the planner has asked it to go to another domain, and it has yet to get there. */
INLINE bool place_is_leaving(const struct task *t, __u64 now)
{
	return LAYOUT.nr_domains > 1 && now < t->asked.away_until &&
	       t->place.obeyed != t->asked.away_until && !t->facts.stuck &&
	       t->asked.domain != t->place.domain && t->place.domains & bitmap_bit(t->asked.domain);
}

/* A gang gathers in one domain. VMs spread over those beside their memory. */
INLINE __u32 place_home_of(struct vm *vm, __u32 domain, __u64 now)
{
	const __u64 near = vm->memory;

	if (!vm->home || (near && now > vm->away_until && !(near & bitmap_bit(vm->home - 1))))
		vm->home = 1 + (near ? next_bit(near, lowest_bit(near) + vm->pid % count_bits(near))
				     : domain);
	return vm->home - 1U;
}

/* Where the planner has sent it, or else with its gang, or beside its own virtual node's memory. */
INLINE __u32 place_find_destination(const struct task *t, struct vm *vm, __u64 now)
{
	const __u64 near = t->facts.memory & t->place.domains;

	if (now < t->asked.away_until)
		return t->asked.domain;
	if (vm && vm->memory == t->facts.memory && now > vm->split_until)
		return place_home_of(vm, t->place.domain, now);
	return near ? nearest_domain(near, t->place.domain) : t->place.domain;
}

/* Reads what the plan says of a task that has to compete, and lets its siblings know of it. */
SUBPROG int place_consult_plan(struct task *t NONNULL, __u64 now)
{
	struct vm *vm = vm_of_vcpu(t);
	const struct part *part = vm && gang_of(t) ? part_of(vm, t->place.domain) : NULL;

	if (vm)
		ensure_bits(may_wait_word(vm, t->facts.vcpu_id), bitmap_bit(t->facts.vcpu_id));
	t->place.is_planned =
		part && part->width > 1 && part->planned_in == env_domain(t->place.domain)->slot;
	if (t->place.is_planned)
		t->place.is_whole = count_bits(part->seats) >= part->width;
	fair_set_width(t, part ? part->width : 1);
	if (LAYOUT.nr_domains > 1) {
		const __u32 domain = place_find_destination(t, part ? vm : NULL, now);

		t->place.destination = t->place.domains & bitmap_bit(domain) && !t->facts.stuck
					       ? domain
					       : t->place.domain;
	}
	return 0;
}
