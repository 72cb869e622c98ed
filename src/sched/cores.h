/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tasks that may not share a core: those with different core scheduling cookies, and VMs of which
 * one has whole cores.
 *
 * A task gets a thread of a core only if it outranks all that it clashes with there, and then
 * evicts them. The kernel enforces cookies itself, and we choose as it would have to.
 */
#pragma once

#include "sched/vtime.h"

#define MAX_THREADS 8 /* of a core */

#define for_each_sibling(sibling, cpu)                                \
	for (__u32 nr_seen = 1, sibling = place_of(cpu)->next_thread; \
	     nr_seen < MAX_THREADS && sibling != (cpu);               \
	     nr_seen++, sibling = place_of(sibling)->next_thread)

INLINE bool has_seals(void)
{
	return LAYOUT.has_smt && env_host()->has_seals;
}

INLINE bool is_sealed(const struct task *t)
{
	return LAYOUT.has_smt && (t->facts.cookie || t->facts.whole_cores);
}

/* The environment has changed t->facts.cookie or t->facts.whole_cores. */
INLINE void note_seal(const struct task *t)
{
	if (is_sealed(t) && !env_host()->has_seals)
		env_host()->has_seals = true;
}

INLINE struct seal seal_of(const struct task *t)
{
	return (struct seal){ t->facts.cookie, t->facts.vm, t->facts.whole_cores };
}

/* Settings and cookies also come to a task that is running. */
INLINE bool seal_has_changed(const struct task *t)
{
	const struct cpu *c = env_cpu(t->place.cpu);

	return has_seals() && c->tid == t->tid &&
	       (c->seal.cookie != t->facts.cookie || c->seal.vm != t->facts.vm ||
		c->seal.whole_cores != t->facts.whole_cores);
}

INLINE bool may_share(const struct seal *a, const struct seal *b)
{
	return a->cookie == b->cookie &&
	       (!(a->whole_cores | b->whole_cores) || !a->vm || !b->vm || a->vm == b->vm);
}

/* The best rank that stands against @seal on the other threads of a CPU's core. */
SUBPROG __s64 find_clash(const struct seal *seal NONNULL, __u32 cpu)
{
	__s64 rank = RANK_NOBODY;

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *c = env_cpu(sibling);

		if (c->tid && !may_share(seal, &c->seal))
			rank = least(rank, c->rank == RANK_BACKGROUND ? c->own_rank : c->rank);
		if (!seal->cookie)
			continue;
		/* A real-time task has it. For an overdue task, the kernel may yet make room. */
		if (!c->tid && !(env_domain(domain_of(sibling))->idle & index_bit(sibling)))
			return rank_in(CUTS_IN, FIRST);
		if (c->parked == seal->cookie && env_now() < c->parked_until)
			rank = least(rank, rank_in(CUTS_IN, FIRST));
	}
	return rank;
}

INLINE __s64 clash_of(const struct task *t, __u32 cpu)
{
	struct seal seal;

	if (!has_seals())
		return RANK_NOBODY;
	seal = seal_of(t);
	return find_clash(&seal, cpu);
}

INLINE bool clashes(const struct task *t, __u32 cpu)
{
	return clash_of(t, cpu) != RANK_NOBODY;
}

/* Whether most tasks would clash here. A constant would be read-only, which BPF cannot pass. */
INLINE bool is_sealed_off(__u32 cpu)
{
	struct seal stranger = { .vm = ~(__u64)cpu };

	return has_seals() && find_clash(&stranger, cpu) != RANK_NOBODY;
}

INLINE void evict(__u32 cpu)
{
	env_cpu(cpu)->evicted = env_cpu(cpu)->tid;
	env_preempt(cpu);
}

/* A CPU has a new task, or none. That may drive its siblings' out, or let others in. */
SUBPROG int tell_siblings(__u32 cpu)
{
	const struct cpu *c = env_cpu(cpu);

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *other = env_cpu(sibling);

		if (!other->tid && env_domain(domain_of(cpu))->waiting)
			env_wake(sibling);
		else if (other->tid && c->tid && !may_share(&c->seal, &other->seal))
			evict(sibling);
	}
	return 0;
}

/*
 * Rather than idle a thread, the kernel runs any runnable task there that has the core's cookie,
 * throttled or not. So for one to stop, those with its cookie must leave its core until @until.
 */
SUBPROG int clear_core_for(const struct task *t NONNULL, __u32 cpu, __u64 until)
{
	if (!LAYOUT.has_smt || !t->facts.cookie)
		return 0;
	if (until) {
		env_cpu(cpu)->parked = t->facts.cookie;
		env_cpu(cpu)->parked_until = until;
	}
	for_each_sibling(sibling, cpu)
	{
		if (env_cpu(sibling)->tid && env_cpu(sibling)->seal.cookie == t->facts.cookie)
			evict(sibling);
	}
	return 0;
}

/* For how long the other threads of a CPU's core have had no task, for each that has one now. */
SUBPROG __u64 take_vacancy(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	const __u64 before = c->siblings_vacant_ns;
	__u64 vacant_ns = 0, nr_busy = 1;

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *other = env_cpu(sibling);
		const __u64 since = other->vacant_since;

		vacant_ns += other->vacant_ns + (since ? excess(now, since) : 0);
		nr_busy += !since && other->seal.vm == c->seal.vm;
	}
	c->siblings_vacant_ns = vacant_ns;
	/* With two threads, one is idle only while the other is alone. */
	return excess(vacant_ns, before) / (count_bits(place_of(cpu)->core) > 2 ? nr_busy : 1);
}
