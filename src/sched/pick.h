/* SPDX-License-Identifier: GPL-2.0-only */
/* A CPU's choice among its own task, its run queue, and what the rest of its domain offers. */
#pragma once

#include "sched/account.h"
#include "sched/place.h"

#define MIGRATION_MARGIN_NS (SLOT_NS / 2)

INLINE void note_offer(struct pick *pick, const struct task *t)
{
	const __s64 offer = rank_of(t, 0);

	pick->offers[1] = least(pick->offers[1], most(pick->offers[0], offer));
	if (offer < pick->offers[0]) {
		pick->offers[0] = offer;
		pick->offer_tid = t->tid;
	}
	pick->vms |= scatter_bit(t);
	if (t->place.planned)
		pick->offered_vm = t->facts.vm;
}

/* Lets a task that waits in some queue challenge the best so far. */
SUBPROG int consider(__u32 cpu, const struct task *t NONNULL, bool invited)
{
	const struct cpu *there = env_cpu(t->place.cpu);
	struct cpu *c = env_cpu(cpu);
	struct pick *pick = &c->pick;
	const bool relieves =
		t->fair.penalty && c->gang == t->facts.vm; /* a sibling; see SKEW_NS */
	__s64 rank = rank_of(t, c->owner), clash;

	note_offer(pick, t);
	pick->nr_seen++;
	if (!may_run_on(t, cpu))
		return 0;
	clash = clash_of(t, cpu);
	if (clash != RANK_NOBODY && !outranks(rank, false, clash))
		return trace_refusal(t->tid, t->place.cpu, cpu, RULE_CORE, 0);
	pick->nr_plain += !t->facts.is_vcpu && !t->urgency.yielded;
	if (t->place.cpu != cpu && class_of(rank) > PLANNED) {
		/* Its own CPU is about to take it. */
		if (there->owner && there->owner == gang_of(t) && there->gang != there->owner &&
		    class_of(there->rank) > PLANNED && there->tid)
			return trace_refusal(t->tid, t->place.cpu, cpu, RULE_ABOUT_TO_RUN, 0);
		if (!invited && pick->rank != RANK_NOBODY &&
		    (c->waiting_vms | (relieves ? 0 : c->running_vm)) & scatter_bit(t))
			return trace_refusal(t->tid, t->place.cpu, cpu, RULE_SCATTER, c->tid);
	}
	if (rank >= pick->rank)
		return trace_refusal(t->tid, t->place.cpu, cpu, rule_of_defeat(t, rank, pick->rank),
				     pick->tid ?: c->tid);
	if (t->place.cpu != cpu && !invited && !relieves)
		rank += virtual(MIGRATION_MARGIN_NS, t->fair.weight);
	if (rank >= pick->rank)
		return trace_refusal(t->tid, t->place.cpu, cpu, RULE_MOVE_MARGIN,
				     pick->tid ?: c->tid);
	if (pick->tid)
		trace_refusal(pick->tid, pick->from, cpu, rule_of_rank(rank), t->tid);
	pick->rank = rank;
	pick->weight = t->fair.weight;
	pick->tid = t->tid;
	pick->from = pick->queue;
	return 0;
}

/* Looks at the head of a queue, or with @to_the_end, as far as it takes to find something. */
SUBPROG int survey(__u32 cpu, __u32 from, bool invited, bool to_the_end)
{
	struct pick *pick = &env_cpu(cpu)->pick;
	struct cpu *there = env_cpu(from);
	const bool has_vcpus = there->waiting_vms || there->offered_vm || env_cpu(cpu)->owner;
	const struct task *t;

	pick->offers[0] = pick->offers[1] = RANK_NOBODY;
	pick->offered_vm = pick->vms = 0;
	pick->nr_seen = pick->nr_plain = pick->offer_tid = 0;
	pick->queue = from;
	if (env_nr_queued(from)) {
		for_each_queued(t, from) {
			consider(cpu, t, invited);
			/* One to run and one to offer are enough, unless vCPUs wait here. */
			if ((pick->nr_seen >= SCAN_DEPTH || (pick->nr_plain >= 2 && !has_vcpus)) &&
			    (!to_the_end || pick->rank != RANK_NOBODY))
				break;
		}
	}
	if (from == cpu || domain_of(from) == domain_of(cpu)) {
		there->offer = pick->offers[pick->offer_tid == pick->tid];
		there->offered_vm = pick->offered_vm;
		there->waiting_vms = pick->vms;
	}
	return 0;
}

/* The other CPU of the domain whose queue is most worth a look, or NO_CPU. */
SUBPROG __u32 best_offer(__u32 cpu)
{
	const __u32 domain = domain_of(cpu);
	const struct cpu *c = env_cpu(cpu);
	__u64 others = env_domain(domain)->waiting & ~index_bit(cpu);
	__s64 best_rank =
		c->pick.rank -
		(c->pick.tid && !c->gang ? virtual(MIGRATION_MARGIN_NS, c->pick.weight) : 0);
	__u32 best = NO_CPU, n;

	for_range(n, 0, DOMAIN_CPUS) {
		const struct cpu *there;
		__u32 other;

		if (!others)
			break;
		other = cpu_at(domain, lowest_bit(others));
		there = env_cpu(other);
		others &= others - 1;
		if (c->owner && there->offered_vm == c->owner)
			return other;
		if (there->offer < best_rank) {
			best_rank = there->offer;
			best = other;
		}
	}
	return best;
}

SUBPROG bool search_domain(__u32 cpu, __u32 domain, __u64 now)
{
	const struct pick *pick = &env_cpu(cpu)->pick;
	__u64 others = env_domain(domain)->waiting;
	__u32 n;

	if (others)
		timer_ensure(domain, now);
	for_range(n, 0, DOMAIN_CPUS) {
		__u32 index;

		if (!others || pick->rank != RANK_NOBODY)
			break;
		index = next_bit(others, cpu);
		others &= ~bitmap_bit(index);
		if (env_nr_queued(cpu_at(domain, index)))
			survey(cpu, cpu_at(domain, index), true, true);
	}
	return pick->rank != RANK_NOBODY;
}

/* For a CPU that would idle. One that few tasks could use does not look far. */
SUBPROG int search_host(__u32 cpu, __u64 now)
{
	__u64 domains = env_host()->has_waiting;
	__u32 n;

	if (is_sealed_off(cpu))
		domains &= bitmap_bit(domain_of(cpu));
	for_range(n, 0, MAX_DOMAINS) {
		const __u32 domain = nearest(domains, domain_of(cpu));

		if (!domains || search_domain(cpu, domain, now))
			break;
		domains &= ~bitmap_bit(domain);
	}
	return 0;
}

/* Moves the task that was picked here. It may have gone meanwhile. */
SUBPROG bool fetch(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	const __u32 from = c->pick.from;
	struct task *t;

	for_each_queued(t, from) {
		if (t->tid != c->pick.tid)
			continue;
		/* It was sent here, and has turned out to be stuck where it was. */
		if (!env_may_move_to(cpu)) {
			migrate(t, env_own_cpu());
			env_requeue(t->place.cpu, key_of(t));
			announce(t, now);
			break;
		}
		/* Behind a vCPU that polls, it must stay until that has noticed it. */
		if (!env_move_here(!c->polling))
			break;
		if (domain_of(from) == domain_of(cpu))
			env_cpu(from)->waiting_vms &= ~scatter_bit(t);
		migrate(t, cpu);
		if (!c->polling)
			publish(t, cpu);
		return true;
	}
	/* A failed move drops our lock, so a task may have been queued here unseen. */
	env_preempt(cpu);
	return false;
}

/* Returns whether a task has been fetched that beats @rank, which is that of the CPU's own. */
SUBPROG bool pick_next(__u32 cpu, __s64 rank, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	struct pick *pick = &c->pick;
	const struct task *boosted = c->boosted ? env_task(c->boosted) : NULL;
	const __u32 invited = c->invited;

	pick->rank = rank;
	pick->tid = 0;
	c->invited = c->boosted = 0;
	survey(cpu, cpu, false, true);
	if (boosted && boosted->place.state == TASK_WAITING) {
		pick->queue = boosted->place.cpu;
		consider(cpu, boosted, true);
	}
	if (invited)
		survey(cpu, invited - 1, true, false);
	if (class_of(pick->rank) > PLANNED && !(invited && pick->tid && pick->from != cpu)) {
		const __u32 other = best_offer(cpu);

		if (other != NO_CPU)
			survey(cpu, other, false, false);
	}
	if (pick->rank == RANK_NOBODY)
		search_host(cpu, now);
	if (!pick->tid || fetch(cpu, now))
		return pick->tid;
	/* CPUs choose at the same moment, so the other often takes the head of its queue first. */
	if (pick->from + 1 == invited)
		c->invited = invited;
	return false;
}
