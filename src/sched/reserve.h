/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reservations: a floor under a VM's share, whatever the weights.
 *
 * A VM's account is the time up to which it has had its floor. Once that is past, the VM is in
 * arrears, and goes before all that are not. Every run counts towards the floor, so a VM gets the
 * larger of its floor and its share, and never their sum. Its tasks are charged in virtual time as
 * well, where the bound on their lead forgives what only the floor has given them.
 */
#pragma once

#include "sched/lookup.h"

/* Arrears beyond this are forgotten, so a VM cannot save up. It is under 2% of two seconds. */
#define ARREARS_MAX_NS (8 * SLOT_NS)
#define CATCH_UP_PARTS 4  /* of the time that it needs to catch up, one counts as arrears */
#define MIN_SPARE_PART 64 /* of a CPU */
/* What a VM got by its weight more than so many of its turns ago does not count any more. */
#define RESERVE_MEMORY_TURNS 2

/* The time in which a VM's floor gives each of its vCPUs a slot. */
INLINE __u64 reserve_turn_ns(const struct vm *vm, __u64 reserve)
{
	return SLOT_NS * vm->nr_vcpus * ONE / reserve;
}

/* Charges the account of the VM that runs on a CPU, if it has one. Any CPU may call this. */
SUBPROG int reserve_charge(__u32 cpu, __u64 now)
{
	struct cpu_asked *asked = &env_cpu(cpu)->asked;
	struct vm *vm = asked->reserved_for ? env_vm(asked->reserved_for) : NULL;
	const __u64 reserve = vm ? vm->reserve : 0;
	__u64 ran_ns, latest;

	if (!vm || !reserve)
		return 0;
	ran_ns = lesser(excess(now, env_exchange(&asked->reserved_since, now)), SECOND);
	if (vm->reserved_until + ARREARS_MAX_NS < now - ran_ns)
		vm->reserved_until = now - ran_ns - ARREARS_MAX_NS;
	env_add(&vm->reserved_until, ran_ns * ONE / reserve);
	latest = now + SLOT_NS + RESERVE_MEMORY_TURNS * reserve_turn_ns(vm, reserve);
	if (vm->reserved_until > latest)
		vm->reserved_until = latest;
	return 0;
}

/* A VM whose arrears have reached their limit has not wanted its floor, and is owed little. */
INLINE void reserve_note_wakeup(const struct task *t, __u64 now)
{
	struct vm *vm = t->facts.reserve ? vm_of(t) : NULL;

	if (vm && vm->reserved_until + ARREARS_MAX_NS - SLOT_NS < now)
		vm->reserved_until = now - RESERVE_URGENT_NS;
}

/* @t has begun to run on a CPU or goes on there. With NULL, the CPU's task has stopped. */
INLINE void reserve_note_running(struct cpu *c, const struct task *t, __u64 now)
{
	const __u64 key = t && t->facts.reserve ? t->facts.vm : 0;

	if (c->asked.reserved_for != key) {
		c->asked.reserved_since = now;
		c->asked.reserved_for = key;
	}
}

/*
 * How far behind a VM is: by its arrears, or by the time that it would need on @width CPUs to make
 * them up. One that has reserved all that it can use never makes up for a missed slot.
 */
INLINE __u64 reserve_behind_ns(const struct vm *vm, __u32 width, __u64 now)
{
	const __u64 arrears_ns =
		lesser(excess(now + SLOT_NS / 2, vm->reserved_until), ARREARS_MAX_NS);
	const __u64 spare = greater(excess((__u64)width * ONE, vm->reserve), ONE / MIN_SPARE_PART);

	return greater(arrears_ns, arrears_ns * vm->reserve / spare / CATCH_UP_PARTS);
}

/* Whether a VM has had no more than its floor, but for the turn that it may be taking. */
INLINE bool reserve_is_all(const struct vm *vm, __u64 now)
{
	const __u64 reserve = vm->reserve;

	return reserve && vm->reserved_until < now + SLOT_NS + reserve_turn_ns(vm, reserve);
}

SUBPROG bool reserve_covers(const struct task *t NONNULL, __u64 now)
{
	const struct vm *vm = t->facts.reserve ? vm_of(t) : NULL;

	return vm && reserve_is_all(vm, now);
}

/* Not 0 if a task has the class RESERVED. Among the threads of one VM, the longest waiter is first.
 */
SUBPROG __u64 reserve_urgency(const struct task *t NONNULL, __u64 now)
{
	struct vm *vm = vm_of(t);
	const __u64 behind_ns =
		vm ? reserve_behind_ns(vm, part_of(vm, t->place.domain)->width ?: vm->nr_vcpus, now)
		   : 0;

	if (behind_ns < RESERVE_URGENT_NS)
		return 0;
	return behind_ns + (t->place.is_waiting ? excess(now, t->place.since) : 0);
}
