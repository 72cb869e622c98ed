/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gangs that are spread over several domains, as one that is wider than a node has to be.
 *
 * Slots begin at the same moment in all domains. After each plan, a domain says whether the VM's
 * part there would get its CPUs in the next slot. If all say so, each plans it early. Otherwise
 * each holds it back, as it would a gang that does not fit. So it runs together, and only in slots
 * that it would have won anyway. A gang is looked up in at most MAX_DOMAINS_VISITED others.
 */
#pragma once

#include "sched/census.h"

/* A plan forecasts the turns of so many gangs, each by one pass over all. The rest go by rank. */
#define MAX_FORECASTS 8

/* Reads one other domain's part of a VM. */
INLINE void wide_consult_part(struct plan *plan, struct gang *gang, struct vm *vm, __u32 domain)
{
	const struct part *part = part_of(vm, domain);

	if (plan->slot + 1 - part->seen_in > WIDTH_MEMORY_SLOTS)
		env_and(&vm->domains, ~bitmap_bit(domain));
	if (plan->slot + 1 - part->seen_in > 2)
		return;
	gang->nr_elsewhere += part->width;
	gang->is_held |= part->not_due_in[plan->slot % 2] == plan->slot;
}

SUBPROG int wide_consult(struct plan *plan NONNULL, struct gang *gang NONNULL,
			 struct vm *vm NONNULL)
{
	const __s64 early = gang->level + to_virtual(CREDIT_NS / 2, plan->scale);
	__u32 n;

	gang->is_spread = plan->now < vm->split_until;
	ensure_bits(&vm->domains, bitmap_bit(plan->domain));
	plan->mask = vm->domains & ~bitmap_bit(plan->domain);
	for_range(n, 0, plan->mask ? MAX_DOMAINS_VISITED : 0) {
		const __u32 domain = lowest_bit(plan->mask);

		wide_consult_part(plan, gang, vm, domain);
		plan->mask &= plan->mask - 1;
		if (!plan->mask)
			break;
	}
	/* One that is moving counts in both domains for a while. */
	gang->nr_elsewhere = lesser(gang->nr_elsewhere, excess(vm->nr_vcpus, gang->width));
	if (!gang->nr_elsewhere)
		return 0;
	gang->is_held |= part_of(vm, plan->domain)->not_due_in[plan->slot % 2] == plan->slot;
	gang->penalty = fair_offset(fair_gap_penalty_ns(gang->width + gang->nr_elsewhere),
				    gang->inverse, plan->passer_scale);
	/* Two that are both due go in the same order in all domains, and change places in turn. */
	if (gang->is_held)
		gang->standing += gang->penalty;
	else if (!gang->size || part_of(vm, plan->domain)->forecast_in + 1 == plan->slot)
		gang->standing =
			least(gang->standing, early + hash_of(gang->vm * (plan->slot | 1)));
	return 0;
}

/*
 * All the vCPUs that a VM has here may be asleep as a slot begins, and about to be woken by those
 * in other domains. They need their CPUs all the same, and get them as a gang without members.
 */
SUBPROG int wide_recall(struct plan *plan NONNULL, __u32 entry)
{
	__u64 *key = &plan->spread_vms[bounded(entry, MAX_SPREAD_VMS)];
	struct vm *vm =
		*key && plan->nr_members < MAX_MEMBERS - MAX_SPREAD_VMS ? env_vm(*key) : NULL;
	const struct part *part = vm ? part_of(vm, plan->domain) : NULL;
	struct gang *gang;

	if (!part || plan->slot - part->seen_in > WIDTH_MEMORY_SLOTS) {
		*key = 0;
		return 0;
	}
	gang = gang_at(plan, census_find_gang(plan, *key));
	if (gang->size)
		return 0;
	gang->level = 0;
	gang->lead = gang->rear = to_virtual(CREDIT_NS, plan->scale);
	gang->inverse = plan->scale;
	gang->allowed = plan->usable;
	gang->homes = gang->kept = part->seats;
	gang->width = part->width;
	gang->rivals = census_find_rivals(plan, all_of(plan->domain), 0);
	gang->class = FILLER;
	return 0;
}

/* Where a gang will stand in the next plan, by its own account. */
INLINE __s64 wide_next_standing(const struct gang *gang)
{
	return census_standing_of(gang) +
	       (gang->seats && !gang->is_split ? to_virtual(SLOT_NS, gang->inverse) : 0);
}

/* Whether a gang will fit beside all that will be before it. Other such gangs do not count. */
SUBPROG bool wide_will_be_due(struct plan *plan NONNULL, const struct gang *gang NONNULL)
{
	const __s64 standing = wide_next_standing(gang);
	const __u32 nr_cpus = count_bits(gang->allowed & plan->usable);
	__u32 n;

	plan->count = lesser(gang->width, nr_cpus);
	for_range(n, 0, plan->nr_gangs) {
		const struct gang *other = gang_at(plan, n);

		if (other != gang && other->class == FILLER && other->allowed & gang->allowed &&
		    wide_next_standing(other) + (other->nr_elsewhere ? other->penalty >> 1 : 0) <
			    standing)
			plan->count += other->width;
	}
	return gang->behind_ns || plan->count <= nr_cpus;
}

INLINE void wide_forecast(struct plan *plan, const struct gang *gang, struct part *part)
{
	const __u32 next = plan->slot + 1;

	if (!gang->size)
		return;
	if (gang->is_spread && gang->width > 1)
		plan->spread_vms[bounded(hash_of(gang->vm), MAX_SPREAD_VMS)] = gang->vm;
	if (!gang->nr_elsewhere || plan->nr_forecasts++ >= MAX_FORECASTS)
		return;
	part->forecast_in = plan->slot;
	if (!wide_will_be_due(plan, gang))
		part->not_due_in[next % 2] = next;
}
