/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where a task goes when no CPU is idle, and whether it takes that CPU at once.
 *
 * It tries its last CPU, those that the plan keeps for its gang, and then the planner's victims:
 * the CPUs whose tasks are marginal, and so make up for what they lose. That is MAX_CPUS_TRIED in
 * all, on a host of any size. A task that finds nothing waits for the next plan, which sees all.
 */
#pragma once

#include "sched/idle.h"
#include "sched/place.h"
#include "sched/show.h"

/* So many tasks that stream may queue behind a brief run. */
#define BEHIND_MAX 3

/* Why a task needs a CPU. */
enum comer {
	COMES_DISPLACED,
	COMES_WAKING,
	COMES_MEEK, /* it wakes, and preempts nothing */
};

/* What a task brings to the CPUs that it tries. */
struct bid {
	__s64 rank;
	__s64 rank_if_owner;
	__s64 move_margin; /* which a filler must win by, on any CPU but its last */
	__u64 gang;
	__u64 scattered_vm;
	__u64 scatter_bit;
	struct seal seal;
	__u32 prev;
	enum comer comer;
	bool streams;
};

/* How far a task has come in trying the CPUs of one domain. */
struct search {
	__u64 untried;
	__s64 best_result;
	__u32 domain;
	__u32 near; /* its last CPU, if that is in the domain */
};

/* What would become of a task on some CPU, from best to worst. */
enum outcome {
	OUTCOME_WELCOME,    /* it harms nobody there, or only a marginal task */
	OUTCOME_INTERRUPTS, /* a marginal gang */
	OUTCOME_DEFERS,	    /* it streams, and preempts either of those in a moment */
	OUTCOME_PREEMPTS,   /* a task that is owed all that it runs */
	OUTCOME_STACKS,	    /* it preempts beside a sibling, or such a task in a moment */
	OUTCOME_WAITS,
	OUTCOME_WAITS_STACKED,
	OUTCOME_ROBS, /* it preempts a task that is behind on its floor, and would stay so */
	OUTCOME_TAKEN,
	OUTCOME_UNTRIED,
};

INLINE enum comer wake_comer(const struct task *t)
{
	if (!t->place.has_woken)
		return COMES_DISPLACED;
	return t->facts.batch || t->facts.background ? COMES_MEEK : COMES_WAKING;
}

/*
 * Whether a task with @rank goes before a CPU's task, and before the @clash on its core. A task
 * that wakes passes a folded gang if it is further behind, even if it is greedy.
 */
SUBPROG bool wake_wins(__s64 rank, enum comer comer, __u32 cpu, __s64 clash, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);
	__s64 rival = c->shown.is_background && comer != COMES_MEEK ? RANK_NOBODY
								    : rank_of_running(cpu, now);

	if (rank_class(rival) == PLANNED &&
	    (comer == COMES_WAKING ? c->orders.is_folded && rank_class(rank) == FILLER
				   : rank_passes_fold(c, rank, cpu) && rank_is_greedy(rival, cpu)))
		rival += RANK_OF_PLAN;
	return rank_beats(rank, least(rival, clash)) &&
	       !(comer == COMES_MEEK && rank_class(rank) == FILLER);
}

SUBPROG bool wake_preempts(const struct task *t NONNULL, __u32 cpu, __u64 now)
{
	return wake_wins(rank_of(t, env_cpu(cpu)->orders.owner, now), wake_comer(t), cpu,
			 cores_clash_rank(t, cpu), now);
}

/* The lower, the better a victim. It is a rank turned round, in which the plan counts for nothing.
 */
INLINE __s64 wake_harm(__s64 rival)
{
	return -((rival + (rank_class(rival) == PLANNED ? RANK_OF_PLAN : 0)) >> 5);
}

/* Whether a task with @rank need not preempt: it is next after a poll, or after a brief run. */
INLINE bool wake_runs_soon(__u32 cpu, __s64 rank, bool holds_back, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);

	if (rank_class(rank) >= (c->orders.owner ? PLANNED : FILLER))
		return false;
	return (now < c->shown.polls_until && rank_class(c->asked.offer) >= FILLER) ||
	       (holds_back && c->shown.burst_ns < BRIEF_NS && env_nr_queued(cpu) < BEHIND_MAX);
}

SUBPROG enum outcome wake_outcome_of_preempting(__u32 cpu, __s64 rival)
{
	const struct cpu *c = env_cpu(cpu);

	if (!c->shown.tid || c->shown.is_background)
		return OUTCOME_WELCOME;
	if (!rank_is_greedy(rival, cpu))
		return OUTCOME_PREEMPTS;
	return rank_class(rival) == FILLER || c->orders.is_folded ? OUTCOME_WELCOME
								  : OUTCOME_INTERRUPTS;
}

/* Returns an outcome in the place of a rank's class, so that the lowest result is the best. */
SUBPROG __s64 wake_try(const struct bid *bid NONNULL, __u32 cpu, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);
	const bool is_owner = c->orders.owner && c->orders.owner == bid->gang;
	const bool stacks =
		bid->scatter_bit && rank_class(bid->rank) == FILLER && !is_owner &&
		(c->shown.vm == bid->scattered_vm || c->asked.waiting_vms & bid->scatter_bit);
	const bool holds_back = bid->streams && !is_owner && now < c->shown.switched_at + SHORT_NS;
	const __s64 clash = cores_have_seals() ? cores_find_clash(&bid->seal, cpu) : RANK_NOBODY;
	const __s64 rival = rank_of_running(cpu, now);
	const __s64 rank = is_owner ? bid->rank_if_owner
				    : bid->rank + (cpu == bid->prev ? 0 : bid->move_margin);
	enum outcome outcome = OUTCOME_WELCOME;

	if (idle_is_taken(cpu, now))
		return rank_in((enum rank_class)OUTCOME_TAKEN, 0);
	if (clash == RANK_NOBODY && wake_runs_soon(cpu, rank, holds_back, now))
		return rank_in((enum rank_class)outcome, wake_harm(rival));
	if (c->asked.boosted || !wake_wins(rank, bid->comer, cpu, clash, now))
		return rank_in((enum rank_class)(stacks ? OUTCOME_WAITS_STACKED : OUTCOME_WAITS),
			       !is_owner);
	if (rank_class(rival) == RESERVED && reserve_has_no_slack(cpu))
		outcome = OUTCOME_ROBS;
	else if (holds_back || stacks)
		outcome =
			holds_back && rank_is_greedy(rival, cpu) ? OUTCOME_DEFERS : OUTCOME_STACKS;
	else if (!is_owner || rank_class(rival) != FILLER)
		outcome = wake_outcome_of_preempting(cpu, rival);
	return rank_in((enum rank_class)outcome, wake_harm(least(rival, clash)));
}

/* A planned vCPU that halts leaves its CPU to whichever sibling wakes next. */
INLINE void wake_leave_kept_cpu(const struct task *t)
{
	const __u64 owner = env_cpu(t->place.cpu)->orders.owner;
	struct vm *vm = owner && owner == gang_of(t) ? vm_of(t) : NULL;

	if (vm)
		ensure_bits(&part_of(vm, t->place.domain)->kept, index_bit(t->place.cpu));
}

/* Takes one of @cpus that the plan keeps for the sleeping vCPUs of a gang. Returns its bit. */
SUBPROG __u64 wake_take_kept_cpu(const struct task *t NONNULL, __u64 cpus)
{
	struct vm *vm = vm_of(t);
	struct part *part = vm ? part_of(vm, t->place.domain) : NULL;
	const __u64 kept = part ? part->kept & cpus : 0;
	const __u64 bit = bitmap_bit(nearest_index(kept, t->place.cpu, t->facts.vcpu_index));

	if (!part || !kept)
		return 0;
	env_and(&part->kept, ~bit);
	return bit;
}

SUBPROG int wake_make_bid(struct bid *bid NONNULL, const struct task *t NONNULL, __u32 prev,
			  __u64 now)
{
	bid->rank = rank_of(t, 0, now);
	bid->rank_if_owner = gang_of(t) ? rank_of(t, t->facts.vm, now) : bid->rank;
	bid->move_margin =
		fair_offset(FETCH_MARGIN_NS, t->load.inverse, env_cpu(prev)->orders.scale);
	bid->gang = gang_of(t);
	bid->scattered_vm = scattered_vm(t);
	bid->scatter_bit = scatter_bit(t);
	bid->seal = cores_seal_of(t);
	bid->prev = prev;
	bid->streams = t->place.has_woken && urgency_streams(t);
	bid->comer = wake_comer(t);
	return 0;
}

/*
 * A task looks in the domain that it should be in. One in a hurry looks in its own, unless it has
 * been sent away, or has woken far from its memory.
 */
SUBPROG int wake_begin_search(struct search *search NONNULL, const struct task *t NONNULL,
			      const struct bid *bid NONNULL, __u64 now)
{
	const bool is_filler = rank_class(bid->rank) == FILLER;
	const bool goes = is_filler || place_is_leaving(t, now) ||
			  (t->place.has_woken && idle_memory_elsewhere(t, t->place.cpu));
	const __u32 domain = goes ? t->place.destination : t->place.domain;
	const __u64 allowed = domain == t->place.domain ? t->place.allowed : allowed_in(t, domain);

	search->untried = is_filler ? allowed & ~env_domain(domain)->crowded ?: allowed : allowed;
	search->best_result = rank_in((enum rank_class)OUTCOME_UNTRIED, 0);
	search->domain = domain;
	search->near = domain == domain_of(bid->prev) ? bid->prev : cpu_at(domain, 0);
	return 0;
}

/* The CPU for a task's try number @n, or NO_CPU. */
SUBPROG __u32 wake_next_cpu(struct search *search NONNULL, const struct task *t NONNULL, __u32 prev,
			    __u32 n)
{
	const struct domain *d = env_domain(search->domain);
	const __u32 near = search->near;
	const __u64 cache = place_of(near)->cache;
	/* Another cache would cost it more than its whole run costs any task in its own. */
	const bool is_short = t->urgency.class == CUTS_IN;
	__u64 untried = search->untried, cpus = near == prev ? untried & index_bit(prev) : 0;
	__u32 index;

	/* A wake-up that can have a CPU beside its cache looks no further. */
	if (t->place.has_woken && (enum outcome)rank_class(search->best_result) <=
					  (is_short ? OUTCOME_PREEMPTS : OUTCOME_INTERRUPTS))
		untried &= cache;
	if (!cpus && t->place.is_planned && search->domain == t->place.domain)
		cpus = wake_take_kept_cpu(t, untried);
	if (!cpus && n == 1 && !t->facts.background)
		cpus = untried & idle_set_of(near)->yielding;
	if (!cpus && n < MAX_CPUS_TRIED - 1)
		cpus = is_short ? untried & d->victims[0] & cache ?: untried & cache
				: untried & d->victims[0];
	cpus = cpus ?: untried & d->victims[1] ?: untried & d->victims[0] ?: untried;
	if (!cpus)
		return NO_CPU;
	/* Tasks start in different places, or they would all meet on one victim. */
	index = nearest_index(cpus, near, t->tid + n);
	search->untried = untried & ~bitmap_bit(index);
	return cpu_at(search->domain, index);
}

/* Whether the plan has left no better victim than @cpu. */
INLINE bool wake_is_last_resort(const struct search *search, __u32 cpu)
{
	const struct domain *d = env_domain(search->domain);

	return !d->victims[0] && !(search->untried & idle_set_of(search->near)->yielding) &&
	       d->victims[1] & index_bit(cpu);
}

/*
 * A short run on another core would take half as long again, so it keeps its own CPU wherever that
 * costs nobody a part of its share: a marginal gang makes up for it, and a light task only ends
 * later. No budget limits the second, so the waker must be light too. Only a CPU whose task is
 * about to make way is better.
 */
INLINE bool wake_stays(const struct task *t, enum outcome outcome)
{
	return t->urgency.class == CUTS_IN &&
	       (outcome == OUTCOME_INTERRUPTS ||
		(outcome == OUTCOME_PREEMPTS && t->urgency.is_light &&
		 env_cpu(t->place.cpu)->shown.class == LIGHT));
}

SUBPROG __u32 wake_find_cpu(const struct task *t NONNULL, __u32 prev, __u64 now)
{
	struct search search = {};
	struct bid bid = {};
	__u32 best = prev, n;

	wake_make_bid(&bid, t, prev, now);
	wake_begin_search(&search, t, &bid, now);
	for_range(n, 0, t->facts.stuck ? 0 : MAX_CPUS_TRIED) {
		const __u32 cpu = wake_next_cpu(&search, t, prev, n);
		enum outcome outcome;
		__s64 result;

		if (cpu == NO_CPU)
			break;
		result = wake_try(&bid, cpu, now);
		outcome = (enum outcome)rank_class(result);
		if (result < search.best_result) {
			search.best_result = result;
			best = cpu;
		}
		/* A planned vCPU looks on for a CPU of its gang. */
		if (outcome == OUTCOME_WELCOME &&
		    (n || !t->place.is_planned || env_cpu(cpu)->orders.owner == t->facts.vm))
			return cpu;
		if (outcome == OUTCOME_WELCOME || outcome > OUTCOME_PREEMPTS)
			continue;
		if (wake_is_last_resort(&search, cpu))
			break;
		if (cpu == t->place.cpu && wake_stays(t, outcome))
			search.untried &= idle_set_of(cpu)->yielding;
	}
	return best;
}

/*
 * Wakes an idle CPU to fetch a task that has to queue. In a guest that is one which would wait for
 * the host, and a short burst that is next in line on a running vCPU is better off where it is.
 */
INLINE void wake_idle_cpu_for(const struct task *t, __u64 now)
{
	const __u32 own = t->place.cpu;
	const bool is_next = settings.hint_role == HINT_READER && !env_nr_queued(own) &&
			     idle_prospect(own, now) != PROSPECT_BLOCKED;
	__u32 cpu = NO_CPU;

	if (env_cpu(own)->shown.tid || idle_is_taken(own, now) || cores_clash(t, own))
		cpu = idle_claim_for(t, own, is_next ? PROSPECT_SHARED : PROSPECT_BLOCKED, now);
	if (cpu == NO_CPU)
		return;
	env_cpu(cpu)->asked.boosted = t->tid;
	wake_cpu(cpu);
}
