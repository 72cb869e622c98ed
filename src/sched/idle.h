/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds idle CPUs. None may stay idle while a task that may run there waits.
 *
 * Each last-level cache keeps its own idle set. The kernel's is one cache line that the whole host
 * writes. A search reads the sets of the caches that have lately had an idle CPU, nearest first, in
 * at most MAX_DOMAINS_VISITED domains.
 */
#pragma once

#include "sched/cores.h"

/* Which idle CPUs will do. */
struct wish {
	__u64 domains;
	__u32 near;		/* the search starts here */
	enum prospect prospect; /* the worst */
	enum distance reach;	/* the furthest */
	bool whole_core;
	bool claims; /* a CPU that is claimed must then be given a task, or woken */
	bool fast;
	bool is_spare; /* so a CPU that is lent will not do */
};

/* In a guest, what the host says of a CPU. Elsewhere, and without a heartbeat, all are alike. */
SUBPROG enum prospect idle_read_hint(__u32 cpu, __u64 now)
{
	struct hint_reader *reader = env_hint_reader();
	const struct hint_page *page = env_hint_page(reader->pid);
	const struct hint_key key = reader->keys[bounded(cpu, MAX_CPUS)];

	if (!page || !hint_is_live(page, &reader->pulse, now))
		return PROSPECT_CLEAR;
	return hint_prospect(hint_state_in(page->slots[bounded(key.slot, HINT_SLOTS)], key.id));
}

INLINE enum prospect idle_prospect(__u32 cpu, __u64 now)
{
	return settings.hint_role == HINT_READER ? idle_read_hint(cpu, now) : PROSPECT_CLEAR;
}

/* Those in the cache of @cpu. */
INLINE __u64 idle_beside(__u32 cpu, bool whole_core)
{
	return whole_core && LAYOUT.has_smt ? idle_set_of(cpu)->cores : idle_set_of(cpu)->threads;
}

/* A real-time task has it, or in a guest, the host does. */
INLINE bool idle_is_taken(__u32 cpu, __u64 now)
{
	return (!env_cpu(cpu)->shown.tid && !is_idle(cpu)) ||
	       idle_prospect(cpu, now) == PROSPECT_BLOCKED;
}

/* Returns whether it was idle. A race can leave a core wrong until one of its threads changes. */
INLINE bool idle_claim(__u32 cpu)
{
	struct idle_set *set = idle_set_of(cpu);

	if (LAYOUT.has_smt && set->cores & index_bit(cpu))
		env_and(&set->cores, ~place_of(cpu)->core);
	return is_idle(cpu) && env_and(&set->threads, ~index_bit(cpu)) & index_bit(cpu);
}

INLINE void idle_mark(__u32 cpu)
{
	struct idle_set *set = idle_set_of(cpu);
	const __u64 core = place_of(cpu)->core;
	const bool was_idle = is_idle(cpu);

	env_or(&set->threads, index_bit(cpu));
	if (LAYOUT.has_smt && (set->threads & core) == core)
		env_or(&set->cores, core);
	ensure_bits(&env_domain(domain_of(cpu))->maybe_idle, place_of(cpu)->cache);
	ensure_bits(&env_host()->has_idle, bitmap_bit(domain_of(cpu)));
	if (!was_idle && cores_have_seals())
		cores_tell_siblings(cpu);
}

/* Nothing tells us when a poll has succeeded, so the mark stays until the CPU's next switch. */
INLINE void idle_set_yielding(__u32 cpu, bool is_yielding)
{
	__u64 *cpus = &idle_set_of(cpu)->yielding;

	if (is_yielding)
		ensure_bits(cpus, index_bit(cpu));
	else if (*cpus & index_bit(cpu))
		env_and(cpus, ~index_bit(cpu));
}

/* Only the planner takes a cache or a domain out of those sets, so that they change seldom. */
SUBPROG int idle_forget_busy_caches(__u32 domain)
{
	struct domain *d = env_domain(domain);
	__u64 caches = d->maybe_idle;
	__u32 n;

	for_range(n, 0, caches ? DOMAIN_CPUS : 0) {
		const __u32 cpu = cpu_at(domain, lowest_bit(caches));

		retract_bits(&d->maybe_idle, place_of(cpu)->cache, &idle_set_of(cpu)->threads);
		caches &= ~place_of(cpu)->cache;
		if (!caches)
			break;
	}
	retract_bits(&env_host()->has_idle, bitmap_bit(domain), &d->maybe_idle);
	return 0;
}

SUBPROG __u32 idle_find_in(const struct task *t NONNULL, const struct wish *wish NONNULL,
			   __u32 domain, __u64 now)
{
	const __u32 near = domain == domain_of(wish->near) ? wish->near : cpu_at(domain, 0);
	__u64 cpus = env_domain(domain)->maybe_idle;
	__u32 n;

	if (wish->reach < DISTANCE_CACHE)
		cpus &= place_of(near)->cache;
	if (LAYOUT.has_slow && wish->fast)
		cpus &= ~extent_of(domain)->slow;
	if (domain == t->place.domain)
		cpus &= t->place.allowed;
	for_range(n, 0, cpus ? DOMAIN_CPUS : 0) {
		__u32 cpu = cpu_at(domain, nearest_index(cpus, near, place_of(wish->near)->index));
		const __u64 idle = cpus & idle_beside(cpu, wish->whole_core) &
				   ~(wish->is_spare ? idle_set_of(cpu)->lent : 0);

		if (idle) {
			cpu = cpu_at(domain,
				     nearest_index(idle, near, place_of(wish->near)->index));
			if (may_run_on(t, cpu) && idle_prospect(cpu, now) <= wish->prospect &&
			    !(wish->is_spare ? cores_clash_among_spare(t, cpu)
					     : cores_clash(t, cpu)) &&
			    (!wish->claims || idle_claim(cpu)))
				return cpu;
		}
		cpus &= idle ? ~index_bit(cpu) : ~place_of(cpu)->cache;
		if (!cpus)
			break;
	}
	return NO_CPU;
}

SUBPROG __u32 idle_find(const struct task *t NONNULL, const struct wish *wish NONNULL, __u64 now)
{
	const __u32 from = domain_of(wish->near);
	__u64 domains = wish->domains & t->place.domains & env_host()->has_idle;
	__u32 cpu = NO_CPU, n;

	if (wish->reach < DISTANCE_NODE)
		domains &=
			wish->reach < DISTANCE_CACHE ? bitmap_bit(from) : extent_of(from)->rings[0];
	if (LAYOUT.nr_domains == 1 || !domains)
		return domains ? idle_find_in(t, wish, from, now) : NO_CPU;
	for_range(n, 0, MAX_DOMAINS_VISITED) {
		const __u32 domain = nearest_domain(domains, from);

		cpu = idle_find_in(t, wish, domain, now);
		domains &= ~bitmap_bit(domain);
		if (cpu != NO_CPU || !domains)
			break;
	}
	return cpu;
}

INLINE bool idle_any_for(const struct task *t)
{
	const struct wish wish = { .domains = ~0ULL,
				   .near = t->place.cpu,
				   .prospect = PROSPECT_BLOCKED,
				   .reach = DISTANCE_NODE };

	return idle_find(t, &wish, 0) != NO_CPU;
}

/* The domains beside its memory, if @cpu is on another node. */
INLINE __u64 idle_memory_elsewhere(const struct task *t, __u32 cpu)
{
	const __u64 domains = LAYOUT.has_nodes ? t->facts.memory : 0;

	return domains & bitmap_bit(domain_of(cpu)) ? 0 : domains;
}

/* How far a better core is worth a move. A busy sibling makes a run two thirds longer. */
INLINE enum distance idle_reach(const struct task *t)
{
	const __u64 gain_ns = fair_burst_ns(t, t->fair.awake_ns) * 2 / 3;

	if (gain_ns > MOVE_CACHE_NS)
		return gain_ns > MOVE_NODE_NS ? DISTANCE_NODE : DISTANCE_CACHE;
	return gain_ns > MOVE_CORE_NS ? DISTANCE_CORE : DISTANCE_THREAD;
}

INLINE bool idle_claim_if_apt(const struct task *t, __u32 cpu, enum prospect prospect, __u64 now)
{
	return may_run_on(t, cpu) && idle_prospect(cpu, now) <= prospect && !cores_clash(t, cpu) &&
	       idle_claim(cpu);
}

/*
 * Claims a whole fast core beside a task's memory, or the nearest such core within its reach, or a
 * slow one, or else the nearest thread anywhere. In a guest, that is one whose prospect is no worse
 * than @prospect.
 */
SUBPROG __u32 idle_claim_for(const struct task *t NONNULL, __u32 near, enum prospect prospect,
			     __u64 now)
{
	const __u64 home = idle_memory_elsewhere(t, near);
	const bool is_slow = LAYOUT.has_slow && extent_of(domain_of(near))->slow & index_bit(near);
	struct wish wish = { home, near, prospect, DISTANCE_NODE, true, true, true, false };
	__u32 cpu;

	if (t->facts.stuck || !env_host()->has_idle)
		return NO_CPU;
	if (!home && !is_slow && idle_beside(near, true) & index_bit(near) &&
	    idle_claim_if_apt(t, near, prospect, now))
		return near;
	cpu = home ? idle_find(t, &wish, now) : NO_CPU;
	wish.domains = ~0ULL;
	wish.reach = idle_reach(t);
	if (cpu == NO_CPU && LAYOUT.has_slow && wish.reach != DISTANCE_THREAD)
		cpu = idle_find(t, &wish, now);
	wish.fast = false;
	if (cpu == NO_CPU && LAYOUT.has_smt && wish.reach != DISTANCE_THREAD)
		cpu = idle_find(t, &wish, now);
	wish.reach = DISTANCE_NODE;
	wish.whole_core = false;
	return cpu == NO_CPU ? idle_find(t, &wish, now) : cpu;
}

/* In a guest, a CPU that has to share the host's is the second choice. */
INLINE __u32 idle_claim_best(const struct task *t, __u32 near, __u64 now)
{
	__u32 cpu = idle_claim_for(t, near, PROSPECT_CLEAR, now);

	if (settings.hint_role == HINT_READER && cpu == NO_CPU)
		cpu = idle_claim_for(t, near, PROSPECT_SHARED, now);
	return cpu;
}

/* Whether a running task would be better off on a CPU that is idle now. */
SUBPROG bool idle_has_better_cpu(const struct task *t NONNULL, __u64 now)
{
	const __u32 cpu = t->place.cpu, first = place_of(cpu)->first_thread;
	struct wish wish = {
		.domains = ~0ULL, .near = cpu, .prospect = PROSPECT_CLEAR, .reach = DISTANCE_NODE
	};

	if (t->facts.stuck || !env_host()->has_idle)
		return false;
	if (idle_prospect(cpu, now) == PROSPECT_CLEAR) {
		/* Of two busy threads of a core, only the second goes. */
		const bool shares_core = first != cpu && env_cpu(first)->shown.tid;

		wish.whole_core = true;
		wish.fast = !shares_core;
		if (shares_core ||
		    (LAYOUT.has_slow && extent_of(domain_of(cpu))->slow & index_bit(cpu)))
			wish.reach = idle_reach(t);
		else
			wish.domains = idle_memory_elsewhere(t, cpu);
	}
	return wish.reach != DISTANCE_THREAD && idle_find(t, &wish, now) != NO_CPU;
}
