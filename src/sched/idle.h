/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds idle CPUs. None may stay idle while a task that may run there waits.
 *
 * Each domain keeps its own idle set. The kernel's is one cache line that the whole host writes.
 */
#pragma once

#include "sched/cores.h"

/* Which idle CPUs will do. */
struct wish {
	__u64 domains;
	__u32 near; /* the search starts here, so that tasks do not all meet on the lowest */
	enum prospect prospect; /* the worst */
	bool whole_core;
	bool claim; /* a CPU that is claimed must then be given a task, or woken */
	bool fast;
};

/* In a guest, what the host says of a CPU. Elsewhere, and without a heartbeat, all are alike. */
SUBPROG enum prospect hinted_prospect(__u32 cpu, __u64 now)
{
	struct hint_reader *reader = env_hint_reader();
	const struct hint_page *page = env_hint_page(reader->pid);
	const struct hint_key key = reader->keys[bounded(cpu, MAX_CPUS)];

	if (!page || !hint_is_live(page, &reader->pulse, now))
		return PROSPECT_CLEAR;
	return hint_prospect(hint_state_in(page->slots[bounded(key.slot, HINT_SLOTS)], key.id));
}

INLINE enum prospect prospect_of(__u32 cpu, __u64 now)
{
	return settings.hint_role == HINT_READER ? hinted_prospect(cpu, now) : PROSPECT_CLEAR;
}

INLINE __u64 idle_in(__u32 domain, bool whole_core)
{
	return whole_core && LAYOUT.has_smt ? env_domain(domain)->idle_cores
					    : env_domain(domain)->idle;
}

INLINE bool is_idle(__u32 cpu, bool whole_core)
{
	return idle_in(domain_of(cpu), whole_core) & index_bit(cpu);
}

INLINE bool is_slow(__u32 cpu)
{
	return LAYOUT.has_slow && extent_of(domain_of(cpu))->slow & index_bit(cpu);
}

/* Returns whether it was idle. A race can leave a core wrong until one of its threads changes. */
INLINE bool claim(__u32 cpu)
{
	struct domain *d = env_domain(domain_of(cpu));

	if (LAYOUT.has_smt && d->idle_cores & index_bit(cpu))
		env_and(&d->idle_cores, ~place_of(cpu)->core);
	return d->idle & index_bit(cpu) && env_and(&d->idle, ~index_bit(cpu)) & index_bit(cpu);
}

INLINE void mark_idle(__u32 cpu)
{
	struct domain *d = env_domain(domain_of(cpu));
	const __u64 core = place_of(cpu)->core;
	const bool was_idle = d->idle & index_bit(cpu);

	env_or(&d->idle, index_bit(cpu));
	if (LAYOUT.has_smt && (d->idle & core) == core)
		env_or(&d->idle_cores, core);
	advertise(&env_host()->has_idle, domain_of(cpu));
	if (!was_idle && has_seals())
		tell_siblings(cpu);
}

SUBPROG __u32 find_in_domain(const struct task *t NONNULL, const struct wish *wish NONNULL,
			     __u32 domain, __u64 now)
{
	__u64 cpus = idle_in(domain, wish->whole_core);
	__u32 n;

	if (LAYOUT.has_slow && wish->fast)
		cpus &= ~extent_of(domain)->slow;
	cpus &= !cpus ? 0 : domain == t->place.domain ? t->place.allowed : allowed_in(t, domain);
	for_range(n, 0, cpus ? DOMAIN_CPUS : 0) {
		const __u32 index = next_bit(cpus, place_of(wish->near)->index);
		const __u32 cpu = cpu_at(domain, index);

		if (prospect_of(cpu, now) <= wish->prospect && !clashes(t, cpu) &&
		    (!wish->claim || claim(cpu)))
			return cpu;
		cpus &= ~bitmap_bit(index);
		if (!cpus)
			break;
	}
	return NO_CPU;
}

SUBPROG __u32 find_idle(const struct task *t NONNULL, const struct wish *wish NONNULL, __u64 now)
{
	__u64 domains = wish->domains & t->place.domains & env_host()->has_idle;
	__u32 cpu = NO_CPU, n;

	if (!domains)
		return NO_CPU;
	for_range(n, 0, MAX_DOMAINS) {
		const __u32 domain = nearest(domains, domain_of(wish->near));

		cpu = find_in_domain(t, wish, domain, now);
		domains &= ~bitmap_bit(domain);
		if (cpu != NO_CPU || !domains)
			break;
	}
	return cpu;
}

INLINE bool has_idle_cpu(const struct task *t)
{
	const struct wish wish = { .domains = ~0ULL,
				   .near = t->place.cpu,
				   .prospect = PROSPECT_BLOCKED };

	return find_idle(t, &wish, 0) != NO_CPU;
}

/* The domains beside its VM's memory, if @cpu is on another node. */
INLINE __u64 memory_elsewhere(const struct task *t, __u32 cpu)
{
	const __u64 domains = LAYOUT.has_nodes ? t->facts.memory : 0;

	return domains & bitmap_bit(domain_of(cpu)) ? 0 : domains;
}

/*
 * A whole fast core beside its memory, the nearest such core, the nearest slow one, or the nearest
 * thread: sharing a core costs more than distant memory does. In a guest, one whose prospect is no
 * worse than @prospect.
 */
SUBPROG __u32 claim_idle(const struct task *t NONNULL, __u32 near, enum prospect prospect,
			 __u64 now)
{
	const __u64 home = memory_elsewhere(t, near);
	struct wish wish = { home, near, prospect, true, true, true };
	__u32 cpu;

	if (t->facts.stuck)
		return NO_CPU;
	if (!home && is_idle(near, true) && !is_slow(near) && may_run_on(t, near) &&
	    prospect_of(near, now) <= prospect && !clashes(t, near) && claim(near))
		return near;
	cpu = home ? find_idle(t, &wish, now) : NO_CPU;
	wish.domains = ~0ULL;
	if (cpu == NO_CPU && LAYOUT.has_slow)
		cpu = find_idle(t, &wish, now);
	wish.fast = false;
	if (cpu == NO_CPU && LAYOUT.has_smt)
		cpu = find_idle(t, &wish, now);
	/* Its own core first, whose other thread may be just about to idle. */
	wish.near = place_of(near)->first_thread;
	wish.whole_core = false;
	return cpu == NO_CPU ? find_idle(t, &wish, now) : cpu;
}

/* Whether a running task would be better off on a CPU that is idle now. */
SUBPROG bool has_better_cpu(const struct task *t NONNULL, __u64 now)
{
	const __u32 first = place_of(t->place.cpu)->first_thread;
	struct wish wish = { .domains = ~0ULL, .near = t->place.cpu, .prospect = PROSPECT_CLEAR };

	if (prospect_of(t->place.cpu, now) == PROSPECT_CLEAR) {
		/* Of two busy threads of a core, only the second goes. */
		const bool shares_core = first != t->place.cpu && env_cpu(first)->tid;

		wish.whole_core = true;
		wish.fast = !shares_core;
		if (!shares_core && !is_slow(t->place.cpu))
			wish.domains = memory_elsewhere(t, t->place.cpu);
	}
	return !t->facts.stuck && find_idle(t, &wish, now) != NO_CPU;
}

/* A real-time task has it, or in a guest, the host does. */
INLINE bool is_taken(__u32 cpu, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);

	return (!c->tid && !is_idle(cpu, false)) || prospect_of(cpu, now) == PROSPECT_BLOCKED;
}
