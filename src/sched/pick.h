/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A CPU's choice among its own task, its run queue, what the plan has sent it, and what the rest of
 * its domain offers. It walks at most MAX_TASKS_WALKED tasks. What that misses, the next plan sees.
 */
#pragma once

#include "sched/queue.h"

INLINE void pick_note_offer(struct pick *pick, const struct task *t, __s64 offer)
{
	pick->vms |= scatter_bit(t);
	if (!queue_is_on_offer(t))
		return;
	pick->offers[1] = least(pick->offers[1], most(pick->offers[0], offer));
	if (offer < pick->offers[0]) {
		pick->offers[0] = offer;
		pick->offer_tid = t->tid;
	}
	pick->nr_pressing += queue_is_pressing(t, offer);
	if (t->place.is_planned)
		pick->offered_vm = t->facts.vm;
}

/* The plan's own task goes before its siblings. */
INLINE __s64 pick_rank(const struct cpu *c, const struct task *t, __u64 now)
{
	__s64 rank;

	if (t->tid == c->own.pick.chosen)
		return rank_as(t, urgency_class(t), true, now) - STANDING_MAX / 2;
	rank = rank_of(t, c->orders.owner, now);
	return rank_passes_fold(c, rank, t->place.cpu) ? rank - RANK_OF_PLAN : rank;
}

/* Why a CPU leaves a filler in another's queue although it would win, or NR_RULES. */
INLINE enum rule pick_rule_of_leaving(const struct cpu *c, const struct task *t, __s64 rank)
{
	const struct cpu_orders *there = &env_cpu(t->place.cpu)->orders;

	if (there->chosen == t->tid && (__u32)timer_slot_at(t->place.since) != there->slot)
		return RULE_ABOUT_TO_RUN;
	/* Shares come first, or one vCPU would fill all gaps while its siblings starve. */
	if (rank + to_virtual(2 * SLOT_NS, t->load.inverse) <= c->own.pick.rank)
		return NR_RULES;
	if (c->asked.waiting_vms & scatter_bit(t) || (scatter_bit(t) && c->shown.vm == t->facts.vm))
		return RULE_SCATTER;
	return NR_RULES;
}

/* Lets a task that waits in some queue challenge the best so far. */
SUBPROG int pick_consider(__u32 cpu, const struct task *t NONNULL, bool is_invited)
{
	struct cpu *c = env_cpu(cpu);
	struct pick *pick = &c->own.pick;
	const bool is_stranger = t->place.cpu != cpu && !is_invited;
	__s64 rank = pick_rank(c, t, pick->now), clash;
	const bool is_planned =
		t->tid == pick->chosen || rank_is_owner(t, c->orders.owner, pick->now);

	pick_note_offer(pick, t,
			is_planned || rank_class(rank) == PLANNED ? rank_of(t, 0, pick->now)
								  : rank);
	pick->nr_seen++;
	if (!may_run_on(t, cpu))
		return 0;
	if (is_stranger && urgency_follows(t))
		return trace_refusal(t->tid, t->place.cpu, cpu, RULE_FOLLOWS, 0);
	clash = cores_clash_rank(t, cpu);
	if (clash != RANK_NOBODY && !rank_beats(rank, clash))
		return trace_refusal(t->tid, t->place.cpu, cpu, RULE_CORE, 0);
	pick->nr_plain += !t->facts.is_vcpu && !t->fair.has_yielded;
	/* Siblings on one CPU take turns, unless one of them is a slot behind. */
	if (!is_stranger && c->shown.vm && c->shown.vm == gang_of(t))
		rank -= to_virtual(SLOT_NS, t->load.inverse);
	if (rank >= pick->rank)
		return trace_refusal(t->tid, t->place.cpu, cpu,
				     rank_rule_of_defeat(t, rank, pick->rank),
				     pick->tid ?: c->shown.tid);
	if (is_stranger && rank_class(rank) > PLANNED) {
		const enum rule rule = pick_rule_of_leaving(c, t, rank);

		if (rule != NR_RULES)
			return trace_refusal(t->tid, t->place.cpu, cpu, rule, c->shown.tid);
		rank += fair_offset(FETCH_MARGIN_NS, t->load.inverse, c->orders.scale);
		if (rank >= pick->rank)
			return trace_refusal(t->tid, t->place.cpu, cpu, RULE_MOVE_MARGIN,
					     pick->tid ?: c->shown.tid);
	}
	if (pick->tid)
		trace_refusal(pick->tid, pick->from, cpu, rank_rule(rank), t->tid);
	pick->rank = rank;
	pick->tid = t->tid;
	pick->from = pick->queue;
	pick->depth = pick->nr_seen;
	return 0;
}

/* Looks at the head of a queue, and further only for as long as it has found nothing at all. */
SUBPROG int pick_survey(__u32 cpu, __u32 from, bool is_invited)
{
	struct pick *pick = &env_cpu(cpu)->own.pick;
	struct cpu_asked *there = &env_cpu(from)->asked;
	const bool is_plain = !there->waiting_vms && !env_cpu(cpu)->orders.owner && !pick->chosen;
	const struct task *t;

	pick->offers[0] = pick->offers[1] = RANK_NOBODY;
	pick->offered_vm = pick->vms = 0;
	pick->nr_seen = pick->nr_pressing = pick->nr_plain = pick->offer_tid = 0;
	pick->queue = from;
	if (pick->nr_walked >= MAX_TASKS_WALKED)
		return 0;
	if (env_nr_queued(from)) {
		for_each_queued(t, from) {
			pick_consider(cpu, t, is_invited);
			/* Among tasks of the host, one to run and one to offer are enough. */
			if (++pick->nr_walked >= MAX_TASKS_WALKED ||
			    (pick->rank != RANK_NOBODY &&
			     (pick->nr_seen >= SCAN_DEPTH || (is_plain && pick->nr_plain >= 2))))
				break;
		}
	}
	if (env_domain(domain_of(from))->pressing & index_bit(from) &&
	    pick->nr_pressing <= (pick->tid && pick->from == from))
		env_and(&env_domain(domain_of(from))->pressing, ~index_bit(from));
	there->offer = pick->offers[pick->offer_tid == pick->tid];
	there->offered_vm = pick->offered_vm;
	there->waiting_vms = pick->vms;
	return 0;
}

/* Of MAX_OFFERS_READ other CPUs of the domain, the one whose queue is most worth a look. */
SUBPROG __u32 pick_best_offer(__u32 cpu)
{
	const struct domain *d = env_domain(domain_of(cpu));
	const struct cpu *c = env_cpu(cpu);
	__u64 others = d->waiting & ~index_bit(cpu);
	__s64 best_rank = c->own.pick.rank;
	__u32 best = NO_CPU, n;

	for_range(n, 0, others ? MAX_OFFERS_READ : 0) {
		const __u32 other =
			cpu_at(domain_of(cpu), nearest_index(others & d->pressing ?: others, cpu,
							     c->own.pick.now / USEC));
		const struct cpu *there = env_cpu(other);

		if (!show_is_worth_waiting(other, there->asked.offer, c->own.pick.now)) {
			if (c->orders.owner && there->asked.offered_vm == c->orders.owner)
				return other;
			if (there->asked.offer < best_rank) {
				best_rank = there->asked.offer;
				best = other;
			}
		}
		others &= ~index_bit(other);
		if (!others)
			break;
	}
	return best;
}

/* Looks at each queue that has lately held a task which can move, nearest first. */
SUBPROG int pick_search_domain(__u32 cpu, __u32 domain)
{
	const struct pick *pick = &env_cpu(cpu)->own.pick;
	const __u32 near = domain == domain_of(cpu) ? cpu : cpu_at(domain, 0);
	__u64 others = env_domain(domain)->waiting & ~(near == cpu ? index_bit(cpu) : 0);
	__u32 n;

	for_range(n, 0, others ? DOMAIN_CPUS : 0) {
		const __u32 other = cpu_at(domain, nearest_index(others, near, pick->now / USEC));

		if (env_nr_queued(other) > show_is_brief(env_cpu(other), pick->now))
			pick_survey(cpu, other, true);
		others &= ~index_bit(other);
		if (!others || pick->tid || pick->nr_walked >= MAX_TASKS_WALKED)
			break;
	}
	return 0;
}

/* For a CPU that would idle. It passes over the domains in which no task wants it. */
INLINE void pick_search_host(__u32 cpu)
{
	const struct pick *pick = &env_cpu(cpu)->own.pick;
	const __u32 own = domain_of(cpu);
	__u64 domains = LAYOUT.nr_domains > 1 ? env_host()->has_exports & ~bitmap_bit(own) : 0;
	__u32 n;

	if (env_domain(own)->wanted & index_bit(cpu))
		pick_search_domain(cpu, own);
	if (!domains || pick->tid || cores_is_sealed_off(cpu))
		return;
	for_range(n, 0, MAX_DOMAINS_VISITED) {
		const __u32 domain = nearest_domain(domains, own);

		if (env_domain(domain)->exports & bitmap_bit(own))
			pick_search_domain(cpu, domain);
		domains &= ~bitmap_bit(domain);
		if (!domains || pick->tid)
			break;
	}
}

/* Moves the task that was picked here. It may have gone meanwhile, or been passed by another. */
SUBPROG bool pick_fetch(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	struct task *t;

	for_each_queued(t, c->own.pick.from) {
		if (t->tid != c->own.pick.tid) {
			if (--c->own.pick.depth)
				continue;
			break;
		}
		/* It was sent here, and has turned out to be stuck where it was. */
		if (!env_may_move_to(cpu)) {
			place_on(t, env_own_cpu());
			env_requeue(t->place.cpu, rank_queue_key(t, now));
			queue_announce(t, now);
			break;
		}
		/* Behind a vCPU that polls, it must stay until that has noticed it. */
		if (!env_move_here(!c->own.is_polling))
			break;
		env_cpu(c->own.pick.from)->asked.waiting_vms &= ~scatter_bit(t);
		place_on(t, cpu);
		place_set_state(t, TASK_PICKED, now);
		/* Nobody else sees it now, and the vCPU may find work and go on. */
		if (c->own.is_polling)
			timer_choose_by(cpu, now + SHORT_NS, now);
		else
			show_task(t, cpu, now);
		return true;
	}
	/* A failed move drops our lock, so a task may have been queued here unseen. */
	env_preempt(cpu);
	return false;
}

/* Takes in a new plan, if there is one. */
INLINE void pick_read_orders(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	if (c->own.slot == c->orders.slot)
		return;
	c->own.slot = c->orders.slot;
	c->own.invited = c->orders.invited;
	c->own.pick.chosen = c->orders.chosen;
	if (c->orders.must_review)
		queue_review(cpu, now);
}

/* A CPU follows an invitation until the queue has nothing more for it. */
INLINE void pick_follow_invitation(__u32 cpu)
{
	struct cpu *c = env_cpu(cpu);
	const __u64 first = c->own.invited & bitmap_bit(c->orders.chosen_from) ?: c->own.invited;
	const __u32 other = cpu_at(domain_of(cpu), lowest_bit(first));

	pick_survey(cpu, other, true);
	if (!c->own.pick.offered_vm || c->own.pick.offered_vm != c->orders.owner)
		c->own.invited &=
			c->own.pick.tid && c->own.pick.from == other ? ~0ULL : ~index_bit(other);
}

/* Returns whether a task has been fetched that beats @rank, which is that of the CPU's own. */
SUBPROG bool pick_next(__u32 cpu, __s64 rank, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	struct pick *pick = &c->own.pick;
	const struct task *boosted = c->asked.boosted ? env_task(c->asked.boosted) : NULL;

	pick->rank = rank;
	pick->now = now;
	pick->tid = pick->nr_walked = 0;
	if (c->asked.boosted && !(boosted && boosted->spare.is_on))
		c->asked.boosted = 0;
	pick_survey(cpu, cpu, false);
	if (boosted && boosted->place.state == TASK_WAITING && !boosted->spare.is_on) {
		pick->queue = boosted->place.cpu;
		pick->nr_seen = lesser(env_nr_queued(pick->queue), MAX_BOOST_DEPTH);
		pick_consider(cpu, boosted, true);
	}
	if (c->own.invited && !(pick->tid && pick->tid == pick->chosen))
		pick_follow_invitation(cpu);
	if (pick->rank != RANK_NOBODY && rank_class(pick->rank) > PLANNED) {
		const __u32 other = pick_best_offer(cpu);

		if (other != NO_CPU)
			pick_survey(cpu, other, false);
	}
	if (pick->rank == RANK_NOBODY)
		pick_search_host(cpu);
	return pick->tid && pick_fetch(cpu, now);
}

/* A CPU has run the task that the plan chose, which from now on competes as any other does. */
INLINE void pick_note_running(struct cpu *c, const struct task *t)
{
	if (t->tid != c->own.pick.chosen)
		return;
	c->own.pick.chosen = 0;
	if (!c->orders.is_folded)
		c->own.invited = 0;
}
