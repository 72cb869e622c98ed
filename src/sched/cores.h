/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tasks that may not share a core: those with different core scheduling cookies, and VMs of which
 * one has whole cores.
 *
 * A task gets a thread of a core only if it outranks all that it clashes with there, and then
 * evicts them. The kernel enforces cookies itself, and we choose as it would have to.
 */
#pragma once

#include "sched/rank.h"

#define MAX_THREADS 8 /* of a core */

#define for_each_sibling(sibling, cpu)                                \
	for (__u32 nr_seen = 1, sibling = place_of(cpu)->next_thread; \
	     nr_seen < MAX_THREADS && sibling != (cpu);               \
	     nr_seen++, sibling = place_of(sibling)->next_thread)

INLINE bool cores_have_seals(void)
{
	return LAYOUT.has_smt && env_host()->has_seals;
}

INLINE bool cores_is_sealed(const struct task *t)
{
	return LAYOUT.has_smt && (t->facts.cookie || t->facts.whole_cores);
}

/* The environment has changed t->facts.cookie or t->facts.whole_cores. */
INLINE void cores_note_seal(const struct task *t)
{
	if (cores_is_sealed(t) && !env_host()->has_seals)
		env_host()->has_seals = true;
}

INLINE struct seal cores_seal_of(const struct task *t)
{
	return (struct seal){ t->facts.cookie, t->facts.vm, t->facts.whole_cores };
}

/* Settings and cookies also come to a task that is running. */
INLINE bool cores_seal_has_changed(const struct task *t)
{
	const struct cpu *c = env_cpu(t->place.cpu);

	return cores_have_seals() && c->shown.tid == t->tid &&
	       (c->core.seal.cookie != t->facts.cookie || c->core.seal.vm != t->facts.vm ||
		c->core.seal.whole_cores != t->facts.whole_cores);
}

INLINE bool cores_may_share(const struct seal *a, const struct seal *b)
{
	return a->cookie == b->cookie &&
	       (!(a->whole_cores | b->whole_cores) || !a->vm || !b->vm || a->vm == b->vm);
}

/* The best rank that stands against @seal on the other threads of a CPU's core. */
SUBPROG __s64 cores_find_clash(const struct seal *seal NONNULL, __u32 cpu)
{
	__s64 rank = RANK_NOBODY;

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *c = env_cpu(sibling);

		if (c->shown.tid && !cores_may_share(seal, &c->core.seal))
			rank = least(rank, rank_of_running(sibling, env_now()));
		if (!seal->cookie)
			continue;
		/* A real-time task has it. For an overdue task, the kernel may yet make room. */
		if (!c->shown.tid && !is_idle(sibling))
			return rank_in(CUTS_IN, -STANDING_MAX);
		if (c->core.parked == seal->cookie && env_now() < c->core.parked_until)
			rank = least(rank, rank_in(CUTS_IN, -STANDING_MAX));
	}
	return rank;
}

INLINE __s64 cores_clash_rank(const struct task *t, __u32 cpu)
{
	struct seal seal;

	if (!cores_have_seals())
		return RANK_NOBODY;
	seal = cores_seal_of(t);
	return cores_find_clash(&seal, cpu);
}

INLINE bool cores_clash(const struct task *t, __u32 cpu)
{
	return cores_clash_rank(t, cpu) != RANK_NOBODY;
}

/* Spare tasks show themselves to no ordinary one, but keep to seals among themselves. */
SUBPROG bool cores_clash_among_spare(const struct task *t NONNULL, __u32 cpu)
{
	const struct seal seal = cores_seal_of(t);

	if (!cores_have_seals())
		return false;
	for_each_sibling(sibling, cpu)
	{
		if (env_cpu(sibling)->own.borrower &&
		    !cores_may_share(&seal, &env_cpu(sibling)->core.seal))
			return true;
	}
	return false;
}

/* Whether most tasks would clash here. A constant would be read-only, which BPF cannot pass. */
INLINE bool cores_is_sealed_off(__u32 cpu)
{
	struct seal stranger = { .vm = ~(__u64)cpu };

	return cores_have_seals() && cores_find_clash(&stranger, cpu) != RANK_NOBODY;
}

INLINE void cores_evict(__u32 cpu)
{
	env_cpu(cpu)->asked.evicted = env_cpu(cpu)->shown.tid;
	env_preempt(cpu);
}

/* A CPU has a new task, or none. That may drive its siblings' out, or let others in. */
SUBPROG int cores_tell_siblings(__u32 cpu)
{
	const struct cpu *c = env_cpu(cpu);

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *other = env_cpu(sibling);

		if (!other->shown.tid && env_domain(domain_of(cpu))->wanted)
			wake_cpu(sibling);
		else if (other->shown.tid && c->shown.tid &&
			 !cores_may_share(&c->core.seal, &other->core.seal))
			cores_evict(sibling);
	}
	return 0;
}

/*
 * Rather than idle a thread, the kernel runs any runnable task there that has the core's cookie,
 * throttled or not. So for one to stop, those with its cookie must leave its core until @until.
 */
SUBPROG int cores_clear_for(const struct task *t NONNULL, __u32 cpu, __u64 until)
{
	if (!LAYOUT.has_smt || !t->facts.cookie)
		return 0;
	if (until) {
		env_cpu(cpu)->core.parked = t->facts.cookie;
		env_cpu(cpu)->core.parked_until = until;
	}
	for_each_sibling(sibling, cpu)
	{
		if (env_cpu(sibling)->shown.tid &&
		    env_cpu(sibling)->core.seal.cookie == t->facts.cookie)
			cores_evict(sibling);
	}
	return 0;
}

/* For how long the other threads of a CPU's core have had no task, for each that has one now. */
SUBPROG __u64 cores_take_vacancy(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	const __u64 before = c->core.siblings_vacant_ns;
	__u64 vacant_ns = 0, nr_busy = 1;

	for_each_sibling(sibling, cpu)
	{
		const struct cpu *other = env_cpu(sibling);
		const __u64 since = other->shown.tid ? 0 : other->core.vacant_since;

		vacant_ns += other->core.vacant_ns + (since ? excess(now, since) : 0);
		nr_busy += !since && other->core.seal.vm == c->core.seal.vm;
	}
	c->core.siblings_vacant_ns = vacant_ns;
	/* With two threads, one is idle only while the other is alone. */
	return excess(vacant_ns, before) / (count_bits(place_of(cpu)->core) > 2 ? nr_busy : 1);
}

/* Hosts on which no task has a seal keep none of this. A running task shows its own in time. */
INLINE void cores_show_seal(const struct task *t, struct cpu *c)
{
	if (env_host()->has_seals)
		c->core.seal = cores_seal_of(t);
}

INLINE void cores_note_start(const struct task *t, __u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	if (!cores_have_seals())
		return;
	c->asked.evicted = 0;
	c->core.vacant_ns += c->core.vacant_since ? excess(now, c->core.vacant_since) : 0;
	c->core.vacant_since = 0;
	if (t->facts.whole_cores)
		cores_take_vacancy(cpu, now);
	cores_tell_siblings(cpu);
}

INLINE void cores_note_stop(struct cpu *c, __u64 now)
{
	if (cores_have_seals())
		c->core.vacant_since = now;
}
