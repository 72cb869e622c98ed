/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reservations: a floor under a VM's share, whatever the weights. A service of the host may have
 * one too, and what follows holds for it alike.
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
#define MIN_SLACK_PART 64 /* of a CPU */
/* What a VM got by its weight more than so many of its turns ago does not count any more. */
#define RESERVE_MEMORY_TURNS 2

/* Marks the key of a service's floor. A VM's is its own key, which never has just this bit on top.
 */
#define SERVICE_KEY_SHIFT 62

INLINE __u64 reserve_key_of(const struct task *t)
{
	if (!t->facts.reserve)
		return 0;
	return t->facts.vm ?: t->facts.service | 1ULL << SERVICE_KEY_SHIFT;
}

INLINE bool reserve_is_services(__u64 key)
{
	return key >> SERVICE_KEY_SHIFT == 1;
}

INLINE struct floor *reserve_floor(__u64 key)
{
	struct vm *vm;

	if (reserve_is_services(key))
		return env_service_floor(key ^ 1ULL << SERVICE_KEY_SHIFT);
	vm = key ? env_vm(key) : NULL;
	return vm ? &vm->floor : NULL;
}

/* The time in which a floor gives a slot on each CPU that its owner may take. */
INLINE __u64 reserve_turn_ns(const struct floor *floor)
{
	return SLOT_NS * floor->width * ONE / greater(floor->reserve, 1);
}

/*
 * A VM may wait for this long before its floor holds again. That must stay within the bound on
 * waits if the floor is a quarter of a CPU for each vCPU, and it takes one turn in any case.
 */
INLINE __u64 reserve_memory_ns(const struct floor *floor)
{
	const __u64 turn_ns = reserve_turn_ns(floor);

	return lesser(RESERVE_MEMORY_TURNS * turn_ns,
		      greater(turn_ns, TURN_WAIT_NS - RESERVE_URGENT_NS));
}

/* Charges the floor of the task that runs on a CPU, if it has one. Any CPU may call this. */
SUBPROG int reserve_charge(__u32 cpu, __u64 now)
{
	struct cpu_asked *asked = &env_cpu(cpu)->asked;
	struct floor *floor = reserve_floor(asked->reserved_for);
	const __u64 reserve = floor ? floor->reserve : 0;
	__u64 ran_ns, latest;

	if (!floor || !reserve)
		return 0;
	ran_ns = lesser(excess(now, env_exchange(&asked->reserved_since, now)), SECOND);
	if (floor->until + ARREARS_MAX_NS < now - ran_ns)
		floor->until = now - ran_ns - ARREARS_MAX_NS;
	env_add(&floor->until, ran_ns * ONE / reserve);
	latest = now + SLOT_NS + reserve_memory_ns(floor);
	if (floor->until > latest)
		floor->until = latest;
	return 0;
}

/* A VM whose arrears have reached their limit has not wanted its floor, and is owed little. */
INLINE void reserve_note_wakeup(const struct task *t, __u64 now)
{
	struct floor *floor = reserve_floor(reserve_key_of(t));

	if (floor && floor->until + ARREARS_MAX_NS - SLOT_NS < now)
		floor->until = now - RESERVE_URGENT_NS;
}

/* A service is as wide as the most CPUs that it has had at once since it was last in arrears. */
SUBPROG int reserve_count_threads(__u64 key, __s64 change, __u64 now)
{
	struct floor *floor = reserve_is_services(key) ? reserve_floor(key) : NULL;

	/* A thread that began before the floor did was never counted. */
	if (!floor || (__s64)floor->nr_running + change < 0)
		return 0;
	env_add(&floor->nr_running, change);
	floor->width = most(least((__s64)floor->nr_running, MAX_CPUS),
			    floor->until > now || change < 0 ? floor->width : 1);
	return 0;
}

/* @t has begun to run on a CPU or goes on there. With NULL, the CPU's task has stopped. */
INLINE void reserve_note_running(struct cpu *c, const struct task *t, __u64 now)
{
	const __u64 key = t ? reserve_key_of(t) : 0;

	if (c->asked.reserved_for == key)
		return;
	reserve_count_threads(c->asked.reserved_for, -1, now);
	reserve_count_threads(key, 1, now);
	c->asked.reserved_since = now;
	c->asked.reserved_for = key;
}

/*
 * How far behind a VM is: by its arrears, or by the time that it would need on @width CPUs to make
 * them up. One that has reserved all that it can use never makes up for a missed slot.
 */
INLINE __u64 reserve_behind_ns(const struct floor *floor, __u32 width, __u64 now)
{
	const __u64 arrears_ns = lesser(excess(now + SLOT_NS / 2, floor->until), ARREARS_MAX_NS);
	const __u64 slack =
		greater(excess((__u64)width * ONE, floor->reserve), ONE / MIN_SLACK_PART);

	return greater(arrears_ns, arrears_ns * floor->reserve / slack / CATCH_UP_PARTS);
}

/* Whether the task on a CPU has reserved all that it and its siblings can use. */
SUBPROG bool reserve_has_no_slack(__u32 cpu)
{
	const struct floor *floor = reserve_floor(env_cpu(cpu)->asked.reserved_for);

	return floor && floor->reserve >= (__u64)floor->width * ONE;
}

/* Whether a VM has had no more than its floor, but for the turn that it may be taking. */
INLINE bool reserve_is_all(const struct floor *floor, __u64 now)
{
	return floor->reserve && floor->until < now + SLOT_NS + reserve_turn_ns(floor);
}

SUBPROG bool reserve_covers(const struct task *t NONNULL, __u64 now)
{
	const struct floor *floor = reserve_floor(reserve_key_of(t));

	return floor && reserve_is_all(floor, now);
}

/* Not 0 if a task has the class RESERVED. Of those with one floor, the longest waiter is first. */
SUBPROG __u64 reserve_urgency(const struct task *t NONNULL, __u64 now)
{
	struct vm *vm = vm_of(t);
	const struct floor *floor = vm ? &vm->floor : reserve_floor(reserve_key_of(t));
	const __u32 width = vm ? part_of(vm, t->place.domain)->width : 0;
	const __u64 behind_ns = floor ? reserve_behind_ns(floor, width ?: floor->width, now) : 0;

	if (behind_ns < RESERVE_URGENT_NS)
		return 0;
	return behind_ns + (t->place.is_waiting ? excess(now, t->place.since) : 0);
}
