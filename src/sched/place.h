/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a task queues when no CPU is idle, and on what terms one that wakes gets a CPU. */
#pragma once

#include "sched/idle.h"
#include "sched/timers.h"
#include "sched/trace.h"
#include "sched/urgency.h"

/* For so long, a vCPU that balancing has sent off by itself stays away from its VM's domains. */
#define STRAY_SLOTS 128

/* The domains that a VM needs, one after another. */
INLINE __u32 span_of(const struct vm *vm)
{
	const __u32 size = greater(vm->room ?: extent_of(vm->home - 1)->size, 1);

	return lesser(greater((vm->nr_vcpus + size - 1) / size, 1), LAYOUT.nr_domains);
}

/*
 * Wide VMs start at a multiple of their span within their node, or else of the whole nodes that
 * they need. If they overlapped, few could run at once.
 */
INLINE __u32 domain_at(const struct vm *vm, __u32 index)
{
	const __u32 span = span_of(vm), home = vm->home - 1U;
	const __u64 node = extent_of(home)->kin;
	__u32 first, count, unit = span;

	if (span == 1)
		return home;
	first = lowest_bit(node);
	count = greater(count_bits(node), 1);
	if (span > count) {
		unit = lesser((span + count - 1) / count * count, LAYOUT.nr_domains);
		first = 0;
		count = LAYOUT.nr_domains;
	}
	return first + lesser((home - first) / unit * unit, count - unit) + index % span;
}

/*
 * A vCPU that runs without its siblings may only spin. So a gang is planned this much before its
 * turn, and its vCPUs fill this much after it. That leaves the gaps to narrower VMs.
 */
INLINE __u64 head_start_ns(const struct vm *vm, __u32 width)
{
	if (width < 2)
		return 0;
	return span_of(vm) > 1 ? 6 * SLOT_NS : lesser(width, 8) * SLOT_NS * 3 / 8;
}

/* A gang needs its vCPUs in one domain, unless their pins leave them too little of it. */
INLINE void follow_home(struct task *t, struct vm *vm)
{
	const __u32 domain = domain_at(vm, t->facts.vcpu_index);

	if (t->place.domain + 1 == vm->home) {
		const __u32 room = has_several(t->place.domains) ? count_bits(t->place.allowed) : 0;

		if (vm->room != room)
			vm->room = room;
	}
	if (t->place.home == domain + 1 ||
	    t->place.strays_until - env_domain(t->place.domain)->slot <= STRAY_SLOTS)
		return;
	t->place.home = domain + 1;
	t->place.destination = NO_DOMAIN;
	if (count_bits(allowed_in(t, domain)) >=
	    lesser(vm->nr_vcpus / span_of(vm), greater(count_bits(t->place.allowed), 1)))
		t->place.destination = domain;
}

INLINE bool emigrates(const struct task *t)
{
	return t->place.destination != NO_DOMAIN && t->place.destination != t->place.domain &&
	       !t->facts.stuck;
}

/* VMs spread over the domains beside their memory. */
INLINE __u32 first_home(const struct vm *vm, const struct task *t)
{
	const __u64 near = vm->memory;

	return near ? next_bit(near, lowest_bit(near) + vm->pid % count_bits(near))
		    : t->place.domain;
}

/* Reads what the plan says of a vCPU that is about to compete. One that wakes has work to do. */
SUBPROG int consult_plan(struct task *t NONNULL)
{
	struct vm *vm = gang_of(t) ? vm_of(t) : NULL;
	const struct part *part;

	t->place.planned = t->urgency.overdrawn = false;
	t->fair.penalty = t->fair.head_start = 0;
	if (!vm)
		return 0;
	if (!vm->home)
		vm->home = first_home(vm, t) + 1;
	if (LAYOUT.nr_domains > 1)
		follow_home(t, vm);
	part = part_of(vm, t->place.domain);
	t->place.planned = part->planned_in == env_domain(t->place.domain)->slot && part->width > 1;
	t->fair.head_start = virtual(head_start_ns(vm, part->width), t->fair.weight);
	t->fair.penalty = t->urgency.woken ? 0 : t->fair.head_start;
	/* Or a guest could have idle vCPUs win slots for busy ones, which the planner finds asleep.
	 */
	t->urgency.overdrawn = t->urgency.woken && is_spent(t);
	return 0;
}

/* What a task brings to the CPUs that it tries. */
struct bid {
	__s64 rank, rank_if_owned;
	__u64 gang, scatter_bit;
	struct seal seal;
	bool streams, is_meek;
};

INLINE struct bid bid_of(const struct task *t)
{
	const __s64 rank = rank_of(t, 0);

	return (struct bid){ rank,
			     gang_of(t) ? rank_of(t, t->facts.vm) : rank,
			     gang_of(t),
			     scatter_bit(t),
			     seal_of(t),
			     t->urgency.streams,
			     t->urgency.woken && (t->facts.batch || t->facts.background) };
}

SUBPROG bool preempts(const struct task *t NONNULL, __u32 cpu)
{
	const struct cpu *c = env_cpu(cpu);

	return outranks(rank_of(t, c->owner),
			t->urgency.woken && (t->facts.batch || t->facts.background),
			least(c->rank, clash_of(t, cpu)));
}

/* So many may queue behind a short run. */
#define BEHIND_MAX 3

enum fit {
	FIT_OWNED,  /* by its VM, and no sibling runs there */
	FIT_POLLS,  /* it is next after a vCPU that has halted */
	FIT_BEHIND, /* it streams, and is next after a short run: that interrupts nobody */
	FIT_PREEMPTS,
	FIT_STACKS, /* it preempts, beside a sibling that waits */
	FIT_DEFERS, /* it streams, and preempts in a moment */
	FIT_WAITS,
	FIT_WAITS_STACKED,
	FIT_TAKEN,
};

/* Lower is better. Of those that it would preempt, that is the one with the worst task. */
SUBPROG __s64 fit_on(const struct bid *bid NONNULL, __u32 cpu, __u64 now)
{
	const struct cpu *c = env_cpu(cpu);
	const bool owned = c->owner && c->owner == bid->gang;
	const bool stacks = (c->running_vm | c->waiting_vms) & bid->scatter_bit;
	const bool holds_back = bid->streams && !owned && now < c->switched_at + SHORT_NS;
	const __s64 clash = has_seals() ? find_clash(&bid->seal, cpu) : RANK_NOBODY;
	const __s64 rival = least(c->rank, clash);
	const bool goes_first = !owned && clash == RANK_NOBODY &&
				class_of(bid->rank) < (c->owner ? PLANNED : FILLER);
	enum fit fit;

	if (is_taken(cpu, now))
		fit = FIT_TAKEN;
	else if (goes_first && now < c->polls_until && class_of(c->offer) >= FILLER)
		fit = FIT_POLLS;
	else if (goes_first && holds_back && c->burst_ns < SHORT_NS / 4 &&
		 env_nr_queued(cpu) < BEHIND_MAX)
		fit = FIT_BEHIND;
	else if (!outranks(owned ? bid->rank_if_owned : bid->rank, bid->is_meek, rival) ||
		 c->running_vm & bid->scatter_bit)
		return rank_in((enum class)(stacks && !owned ? FIT_WAITS_STACKED : FIT_WAITS),
			       !owned);
	else
		fit = owned	   ? FIT_OWNED
		      : holds_back ? FIT_DEFERS
		      : stacks	   ? FIT_STACKS
				   : FIT_PREEMPTS;
	return rank_in((enum class)fit, -(rival >> 4));
}

/* Looks at one domain: its own, or the one that it should be in. */
SUBPROG __u32 select_busy(struct task *t NONNULL, __u32 prev, __u64 now)
{
	const __u32 domain =
		t->place.destination == NO_DOMAIN ? t->place.domain : t->place.destination;
	const struct bid bid = bid_of(t);
	__s64 best_fit = rank_in(FIT_TAKEN + 1, 0);
	__u32 best = prev, index;
	__u64 allowed;

	if (t->facts.stuck)
		return prev;
	if (domain == domain_of(prev) && may_run_on(t, prev)) {
		best_fit = fit_on(&bid, prev, now);
		if ((enum fit)class_of(best_fit) <= (t->place.planned ? FIT_OWNED : FIT_POLLS) ||
		    ((enum fit)class_of(best_fit) == FIT_PREEMPTS && !t->place.planned &&
		     !t->urgency.streams && class_of(env_cpu(prev)->rank) == FILLER))
			return prev;
	}
	allowed = domain == t->place.domain ? t->place.allowed : allowed_in(t, domain);
	for_range(index, 0, extent_of(domain)->size) {
		const __u32 cpu = cpu_at(domain, index);
		const __s64 fit = allowed & bitmap_bit(index) ? fit_on(&bid, cpu, now) : best_fit;

		if (fit < best_fit) {
			best_fit = fit;
			best = cpu;
		}
	}
	return best;
}

/* What keeps a task that is being queued from its CPU. */
SUBPROG enum rule rule_of_queueing(const struct task *t NONNULL, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);

	if (t->urgency.follows && t->urgency.woken)
		return RULE_FOLLOWS;
	if (preempts(t, t->place.cpu) && c->tid)
		return t->urgency.woken && now < may_preempt_at(t, c, now) ? RULE_BATCHING
									   : RULE_ABOUT_TO_RUN;
	if (clash_of(t, t->place.cpu) < c->rank)
		return RULE_CORE;
	if (!c->tid)
		return RULE_VACANT;
	if (t->urgency.woken && (t->facts.batch || t->facts.background))
		return RULE_MEEK;
	return rule_of_defeat(t, rank_of(t, c->owner), c->rank);
}

/* Notes a task that is going into its CPU's run queue. */
SUBPROG int announce(const struct task *t NONNULL, __u64 now)
{
	struct domain *d = env_domain(t->place.domain);
	struct cpu *c = env_cpu(t->place.cpu);

	trace(TRACE_QUEUED, t->tid, t->place.cpu, rule_of_queueing(t, now), c->tid);
	c->offer = least(c->offer, rank_of(t, 0));
	c->waiting_vms |= scatter_bit(t);
	if (t->place.planned)
		c->offered_vm = t->facts.vm;
	if (!c->tid)
		env_wake(t->place.cpu);
	else if (LAYOUT.has_nohz_full && c->tickless)
		env_preempt(t->place.cpu);
	c->contended = CONTENDED_SLOTS;
	if (!(d->waiting & index_bit(t->place.cpu)))
		env_or(&d->waiting, index_bit(t->place.cpu));
	advertise(&env_host()->has_waiting, t->place.domain);
	timer_ensure(t->place.domain, now);
	return 0;
}

/* From now on, others see this task as the CPU's. */
SUBPROG int publish(const struct task *t NONNULL, __u32 cpu)
{
	struct cpu *c = env_cpu(cpu);

	c->tid = t->tid;
	c->own_rank = rank_of(t, c->owner);
	c->rank = t->facts.background ? RANK_BACKGROUND : c->own_rank;
	c->running_vm = scatter_bit(t);
	c->gang = gang_of(t);
	if (LAYOUT.has_smt)
		c->seal = seal_of(t);
	c->group =
		t->facts.vm || t->facts.background || t->facts.is_kthread ? 0 : t->facts.group + 1;
	c->burst_ns = burst_of(t, t->fair.awake_ns);
	c->is_brief = t->urgency.class == CUTS_IN && !has_several(t->place.allowed) &&
		      c->burst_ns < SHORT_NS;
	return 0;
}

INLINE void unpublish(struct cpu *c)
{
	c->tid = 0;
	c->rank = RANK_NOBODY;
	c->running_vm = c->gang = c->group = 0;
	c->is_brief = false;
}

/*
 * For a runnable task that has no CPU. It stays in its CPU's queue, where halt polling and
 * yield_to() count it, unless it is about to run elsewhere or has to leave.
 */
SUBPROG int requeue(struct task *t NONNULL, __u64 now)
{
	struct cpu *c = env_cpu(t->place.cpu);
	__u32 cpu = c->forward - 1U;

	if (c->forward && may_run_on(t, cpu)) {
		c->forward = 0;
	} else {
		cpu = claim_idle(t, t->place.cpu, PROSPECT_CLEAR, now);
		if (cpu == NO_CPU && (emigrates(t) || is_taken(t->place.cpu, now) ||
				      (t->place.planned && c->owner != t->facts.vm) ||
				      (c->running_vm | c->waiting_vms) & scatter_bit(t)))
			cpu = select_busy(t, t->place.cpu, now);
		if (cpu == NO_CPU || cpu == t->place.cpu)
			return 0;
	}
	migrate(t, cpu);
	if (t->place.domain == t->place.destination && !gang_of(t))
		t->place.destination = NO_DOMAIN;
	if (preempts(t, cpu) || env_cpu(cpu)->invited)
		env_preempt(cpu);
	return 0;
}
