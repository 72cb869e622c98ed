/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fairness between domains. One whose clock has fallen behind another's sends it a VM, or a task.
 * That arrives with its lag, so the shares even out although no split of whole VMs is exact.
 */
#pragma once

#include "sched/census.h"

#define BALANCE_EVERY 4 /* slots */
#define MARGIN_NS (2 * SLOT_NS)
/* A VM leaves the node that holds its memory only for this much, and the past counts for no more.
 */
#define FAR_MARGINS 3
#define MAX_MARGINS 4

/* A wide VM moves as a whole only from its home, and to domains that it does not have yet. */
INLINE bool is_tied(const struct gang *gang, const struct vm *vm, __u32 domain, __u32 to)
{
	return gang->wide && vm && (vm->home != domain + 1 || to - domain_at(vm, 0) < span_of(vm));
}

INLINE __u64 overbooking(__u64 floor, __u64 cpus)
{
	return excess(floor, (__u64)count_bits(cpus) * ONE * 15 / 16);
}

/* By how much the floors there would exceed the CPUs that a gang may use, with @more of its own. */
SUBPROG __u64 overbooking_in(__u32 to, const struct gang *gang NONNULL, __u64 more)
{
	const struct task *t = env_task(gang->tid);

	return overbooking(env_domain(to)->floor + more, t ? allowed_in(t, to) : 0);
}

/*
 * The load that would go, at a gap of so many margins. Shares come before gangs, so at the widest
 * gap a VM that is tied sends one vCPU.
 */
SUBPROG __u64 emigrant_load(const struct gang *gang NONNULL, __u32 domain, __u32 to, __u64 margins)
{
	const struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;

	if (gang->floor && overbooking_in(to, gang, gang->floor))
		return 0;
	if (!gang->roams ||
	    (vm && vm->memory && margins < FAR_MARGINS && !(vm->memory & bitmap_bit(to))))
		return 0;
	if (!is_tied(gang, vm, domain, to))
		return gang->load;
	return margins < MAX_MARGINS ? 0 : gang->load / greater(gang->size, 1);
}

INLINE int send_away(const struct plan *plan, const struct gang *gang, __u32 domain, __u32 to)
{
	struct task *t = env_task(gang->tid);
	struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;

	if (!t || !(t->place.domains & bitmap_bit(to)))
		return 0;
	t->place.destination = to;
	if (is_tied(gang, vm, domain, to))
		t->place.strays_until = plan->slot + STRAY_SLOTS;
	else if (vm)
		vm->home = to + 1;
	return 0;
}

/* Floors come before shares. The smallest that helps goes, and others then make room for it. */
SUBPROG int shed_floor(struct plan *plan NONNULL, __u32 domain, __u32 to)
{
	__u32 n;

	plan->best = NO_MEMBER;
	for_range(n, 0, plan->nr_gangs) {
		const struct gang *gang = gang_at(plan, n);

		if (gang->floor && gang->roams &&
		    overbooking_in(to, gang, gang->wide ? ONE : gang->floor) <
			    overbooking(plan->floor, plan->floor_cpus) &&
		    (plan->best == NO_MEMBER || gang->floor < gang_at(plan, plan->best)->floor))
			plan->best = n;
	}
	return plan->best == NO_MEMBER ? 0 : send_away(plan, gang_at(plan, plan->best), domain, to);
}

/* Sends what is nearest to @load. */
SUBPROG int emigrate(struct plan *plan NONNULL, __u32 domain, __u32 to, __u64 load, __u64 margins)
{
	__u64 best_miss = ~0ULL;
	__u32 n;

	plan->best = NO_MEMBER;
	for_range(n, 0, plan->nr_gangs) {
		/* From a place that moves on, so that equals take turns. */
		const __u32 index = (n + plan->slot / BALANCE_EVERY) % plan->nr_gangs;
		const __u64 own = emigrant_load(gang_at(plan, index), domain, to, margins);
		const __u64 miss = own > load ? own - load : 2 * (load - own);

		if (own && miss < best_miss) {
			best_miss = miss;
			plan->best = index;
		}
	}
	return plan->best == NO_MEMBER ? 0 : send_away(plan, gang_at(plan, plan->best), domain, to);
}

/* With one other domain, and the next time with the next. */
SUBPROG int balance(struct plan *plan NONNULL, __u32 domain)
{
	const __u32 nr_others = greater(LAYOUT.nr_domains - 1, 1);
	const __u32 to = (domain + 1 + plan->slot / BALANCE_EVERY % nr_others) % LAYOUT.nr_domains;
	const __s64 margin = most(virtual(MARGIN_NS, plan->weight), 1);
	const struct domain *other = env_domain(to);
	struct domain *d = env_domain(domain);
	const __u64 size = d->nr_serving, other_size = other->nr_serving;
	__s64 gap = (__s64)(other->clock + other->bias - d->clock - d->bias), surplus = 0;

	if (overbooking(plan->floor, plan->floor_cpus))
		return shed_floor(plan, domain, to);
	if (!other->waiting)
		return emigrate(plan, domain, to, 0, FAR_MARGINS);
	if (gap > MAX_MARGINS * margin) {
		d->bias += gap - MAX_MARGINS * margin;
		gap = MAX_MARGINS * margin;
	}
	surplus = (__s64)(d->load * other_size - other->load * size);
	/* With less load than the other, it is catching up by itself, unless pins say otherwise. */
	if (gap < margin || (surplus < 0 && gap < MAX_MARGINS * margin))
		return 0;
	return emigrate(plan, domain, to, (__u64)most(surplus, 0) / greater(size + other_size, 1),
			(__u64)gap / (__u64)margin);
}
