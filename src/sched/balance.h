/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fairness between domains.
 *
 * A domain's price is the virtual time of its marginal task. One whose price has fallen behind
 * another's sends it a gang. That arrives with what it is owed, so the shares even out although no
 * split of whole VMs is exact. A domain in which nobody waits has a price too, for as long as tasks
 * wait elsewhere.
 *
 * A task that is owed a whole CPU cannot make up for anything, and so must be where it can have
 * one. Each domain says how many such tasks it has room for. Each plan compares with one other
 * domain, and passes over its gangs FILL_PASSES + 2 times at most.
 */
#pragma once

#include "sched/pack.h"

/* In margins: what a gang must gain to leave its memory, and how much of the past counts. */
#define FAR_MARGINS 2
#define MAX_MARGINS 4
#define LIGHTER_FACTOR 16
/* Each pass sets aside the tasks that outweigh the average of the rest. */
#define FILL_PASSES 5
/* Weights waver, so one counts as greater than another only by this factor. */
#define CLEAR_FACTOR 2

/* What is to be sent to another domain. */
struct shipment {
	__u64 load; /* by which the two would be even */
	__u32 to;
	__u32 margins; /* by which that domain is ahead */
};

/* How many of a gang's tasks another domain has CPUs for, beside their siblings there. */
SUBPROG __u32 balance_room_in(struct plan *plan NONNULL, const struct gang *gang NONNULL, __u32 to)
{
	const struct task *t = env_task(member_at(plan, gang->first)->tid);
	struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;
	const struct part *part = vm ? part_of(vm, to) : NULL;

	if (!t || !(gang->domains & bitmap_bit(to)))
		return 0;
	return excess(count_bits(allowed_in(t, to)),
		      part && plan->slot + 1 - part->seen_in <= 2 ? part->width : 0);
}

/* Asks @count of a gang's tasks to go. They leave when they are next queued. */
SUBPROG int balance_send(struct plan *plan NONNULL, const struct gang *gang NONNULL, __u32 to,
			 __u32 count)
{
	struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;
	const __u64 until = plan->now + AWAY_NS;
	__u32 n;

	if (vm && (count < gang->size || gang->is_spread)) {
		vm->split_until = until;
	} else if (vm) {
		vm->home = to + 1;
		vm->away_until = until;
	}
	for_each_member(member, plan, gang, n) {
		struct task *t = n < count ? env_task(member->tid) : NULL;

		if (t) {
			t->asked.domain = to;
			t->asked.away_until = until;
		}
	}
	plan->sent_in = plan->slot;
	return 0;
}

/* The next domain to look at. They take turns. */
INLINE __u32 balance_next_domain(const struct plan *plan)
{
	return (plan->domain + 1 + plan->slot % greater(LAYOUT.nr_domains - 1, 1)) %
	       LAYOUT.nr_domains;
}

/* A gang that is wider than its CPUs here stays spread, and sends on what does not fit. */
SUBPROG int balance_overflow(struct plan *plan NONNULL, const struct gang *gang NONNULL,
			     struct vm *vm NONNULL)
{
	const __u32 nr_cpus = count_bits(gang->allowed), width = gang->width + gang->nr_elsewhere;
	const __u64 others = gang->domains & ~bitmap_bit(plan->domain);
	__u32 to, room;

	if (width <= nr_cpus || !others || !gang->size)
		return 0;
	if (vm->split_until < plan->now + AWAY_NS / 2 &&
	    (gang->is_spread || vm->home == plan->domain + 1))
		vm->split_until = plan->now + AWAY_NS;
	if (gang->size <= nr_cpus || plan->nr_leaving || plan->sent_in == plan->slot)
		return 0;
	to = nearest_domain(others & gang->memory ?: others, plan->domain);
	room = balance_room_in(plan, gang, to);
	if (!room) {
		to = balance_next_domain(plan);
		room = balance_room_in(plan, gang, to);
	}
	return room ? balance_send(plan, gang, to,
				   room >= width ? gang->size : lesser(room, gang->size - nr_cpus))
		    : 0;
}

INLINE __u64 balance_weight_of_each(const struct gang *gang)
{
	return greater(gang->weight / greater(gang->size, 1), 1);
}

/* How many of a gang's tasks could each have a whole CPU in another domain. */
SUBPROG __u32 balance_whole_cpus_in(const struct gang *gang NONNULL, __u32 to)
{
	const struct domain *other = env_domain(to);
	const __u64 weight = balance_weight_of_each(gang), nr_shared = other->nr_shared;

	return excess(nr_shared, (other->full_weight * nr_shared + weight / 2) / weight);
}

/* How many tasks of a gang would go. Shares come before gangs, so at the widest gap one splits. */
SUBPROG __u32 balance_count(struct plan *plan NONNULL, const struct gang *gang NONNULL,
			    const struct shipment *shipment NONNULL)
{
	const struct domain *other = env_domain(shipment->to);
	const __u32 size = extent_of(shipment->to)->size;
	const bool is_far = gang->memory && !(gang->memory & bitmap_bit(shipment->to));
	/* One that always runs loses nothing by being spread, and a slot by each move to and fro.
	 */
	const bool splits = gang->is_spread || (gang->is_away && 2 * gang->inverse < other->scale);
	const __u64 each = greater(gang->load / greater(gang->size, 1), 1);
	const bool needs_whole_cpus =
		other->is_busy && balance_weight_of_each(gang) / CLEAR_FACTOR > other->full_weight;
	const __u32 room = needs_whole_cpus ? balance_whole_cpus_in(gang, shipment->to) : size;

	if (!(gang->domains & bitmap_bit(shipment->to)) || (gang->class != FILLER && gang->seats) ||
	    !gang->load || (is_far && shipment->margins < FAR_MARGINS) ||
	    other->floor + greater(gang->floor, 1) > (__u64)size * ONE)
		return 0;
	if (!splits && gang->width + gang->nr_elsewhere <= room)
		return gang->size;
	if (!splits && shipment->margins < MAX_MARGINS)
		return 0;
	return lesser(lesser(shipment->load / each + 1, lesser(gang->size, room)),
		      balance_room_in(plan, gang, shipment->to));
}

/* Sends what is nearest to the shipment's load. Too much is better, since that closes the gap. */
SUBPROG int balance_ship(struct plan *plan NONNULL, const struct shipment *shipment NONNULL)
{
	__u32 n;

	plan->best = NO_MEMBER;
	plan->mask = ~0ULL;
	for_range(n, 0, plan->nr_gangs) {
		/* From a place that moves on, so that equals take turns. */
		const __u32 index = (n + plan->slot / BALANCE_EVERY_SLOTS) % plan->nr_gangs;
		const struct gang *gang = gang_at(plan, index);
		const __u32 count = balance_count(plan, gang, shipment);
		const __u64 load = gang->load * count / greater(gang->size, 1);
		const __u64 miss = excess(load, shipment->load) + 2 * excess(shipment->load, load);

		if (count && miss < plan->mask) {
			plan->mask = miss;
			plan->best = index;
			plan->count = count;
		}
	}
	return plan->best == NO_MEMBER
		       ? 0
		       : balance_send(plan, gang_at(plan, plan->best), shipment->to, plan->count);
}

/* How many of a gang's tasks another domain has room for, with their floors. */
SUBPROG __u32 balance_count_floors(struct plan *plan NONNULL, const struct gang *gang NONNULL,
				   __u32 to)
{
	const __u64 room = gang->floor ? balance_room_in(plan, gang, to) : 0;
	const __u64 unreserved = excess(extent_of(to)->size * (__u64)ONE, env_domain(to)->floor);

	return lesser(lesser(room, gang->size), unreserved * gang->size / greater(gang->floor, 1));
}

INLINE bool balance_has_too_many_floors(const struct plan *plan)
{
	return plan->floor > (__u64)count_bits(plan->floor_cpus) * ONE;
}

/* Floors come before shares. The smallest gang that fits the other domain goes, or a part of one.
 */
SUBPROG int balance_shed_floor(struct plan *plan NONNULL, __u32 to)
{
	__u32 n;

	plan->best = NO_MEMBER;
	plan->mask = ~0ULL;
	for_range(n, 0, plan->nr_gangs) {
		const struct gang *gang = gang_at(plan, n);
		const __u32 count = balance_count_floors(plan, gang, to);
		const __u64 cost = gang->floor + (count < gang->size ? DOMAIN_CPUS * ONE : 0);

		if (count && cost < plan->mask) {
			plan->mask = cost;
			plan->best = n;
			plan->count = count < gang->size ? 1 : count;
		}
	}
	return plan->best == NO_MEMBER
		       ? 0
		       : balance_send(plan, gang_at(plan, plan->best), to, plan->count);
}

/*
 * Sends on the heaviest tasks that the plan has left waiting, if another domain has whole CPUs for
 * them. Their siblings go too if there is room. Returns whether any have gone.
 */
SUBPROG bool balance_relieve(struct plan *plan NONNULL, __u32 to)
{
	const struct gang *gang;
	__u32 n, room;

	plan->mask = 0;
	for_range(n, 0, plan->nr_gangs) {
		gang = gang_at(plan, n);
		if (gang->domains & bitmap_bit(to) && gang->size > count_bits(gang->seats) &&
		    balance_weight_of_each(gang) > plan->mask) {
			plan->mask = balance_weight_of_each(gang);
			plan->best = n;
		}
	}
	if (!plan->mask)
		return false;
	gang = gang_at(plan, plan->best);
	room = lesser(balance_whole_cpus_in(gang, to), balance_room_in(plan, gang, to));
	if (!room ||
	    (gang->floor && balance_count_floors(plan, gang, to) < lesser(room, gang->size)))
		return false;
	/* Other domains may be sending theirs too, so a part takes only half of the room. */
	balance_send(plan, gang, to,
		     !gang->is_spread && gang->width <= room
			     ? gang->size
			     : lesser(gang->size - count_bits(gang->seats), (room + 1) / 2));
	return true;
}

/* One step of water-filling, from a full weight that may be too high. Returns whether it was. */
SUBPROG bool balance_fill(struct plan *plan NONNULL)
{
	const __u64 before = plan->full_weight;
	__u32 n;

	plan->nr_shared = excess(count_bits(plan->usable), plan->set_aside / ONE);
	plan->mask = 0;
	for_range(n, 0, plan->nr_gangs) {
		const struct gang *gang = gang_at(plan, n);

		if (balance_weight_of_each(gang) >= before)
			plan->nr_shared = excess(plan->nr_shared, gang->size);
		else
			plan->mask += gang->weight;
	}
	if (plan->nr_shared && plan->mask)
		plan->full_weight = plan->mask / plan->nr_shared + 1;
	return plan->full_weight < before;
}

/* A domain whose planner has been off takes its virtual time from one whose planner runs. */
INLINE void balance_publish(struct plan *plan, bool is_restarted)
{
	const __u64 others = env_host()->has_waiting & ~bitmap_bit(plan->domain);
	struct domain *d = env_domain(plan->domain);
	const __u64 price = d->clock + to_virtual(CREDIT_NS, plan->scale);
	__u32 n;

	plan->full_weight = ~0ULL;
	for_range(n, 0, FILL_PASSES) {
		if (!balance_fill(plan))
			break;
	}
	d->full_weight = plan->full_weight;
	d->nr_shared = plan->nr_shared;
	if (is_restarted && others)
		d->bias = env_domain(nearest_domain(others, plan->domain))->price - price;
	d->price = price + d->bias;
	d->scale = plan->scale;
	d->load = plan->load;
	d->floor = plan->floor;
	d->capacity = pack_capacity(plan);
}

SUBPROG int balance(struct plan *plan NONNULL)
{
	struct shipment shipment = { .to = balance_next_domain(plan) };
	const struct domain *other = env_domain(shipment.to);
	const __s64 margin = most(to_virtual(BALANCE_MARGIN_NS, plan->scale), 1);
	struct domain *d = env_domain(plan->domain);
	const __u64 size = d->capacity, other_size = other->capacity;
	const __s64 surplus = (__s64)(d->load * other_size - other->load * size);
	__s64 gap = other->contended ? (__s64)(other->price - d->price) : 0;
	const __s64 lag = most(gap - MAX_MARGINS * margin, 0);

	/*
	 * Where nobody waits, all tasks are content. The clock catches up, so that they forfeit
	 * what they cannot use and leave that weight to their relatives elsewhere. Other lag is
	 * forgotten.
	 */
	plan->lag = plan->wanted ? 0 : lag;
	d->bias += lag - plan->lag;
	gap -= lag;
	if (!plan->wanted || plan->nr_leaving)
		return 0;
	if (other->is_busy && !balance_has_too_many_floors(plan) &&
	    d->full_weight / CLEAR_FACTOR > other->full_weight &&
	    balance_relieve(plan, shipment.to))
		return 0;
	if (plan->slot - plan->sent_in < BALANCE_EVERY_SLOTS)
		return 0;
	if (balance_has_too_many_floors(plan))
		return balance_shed_floor(plan, shipment.to);
	shipment.load = (__u64)most(surplus, 0) / greater(size + other_size, 1);
	/* Where floors take all, no share sets the clock, and so its price says nothing. */
	if (size < ONE / 2 && other_size >= ONE) {
		shipment.margins = MAX_MARGINS;
		return balance_ship(plan, &shipment);
	}
	/* With less load than the other, it is catching up by itself, unless pins say otherwise. */
	if (gap < margin || (surplus < 0 && gap < MAX_MARGINS * margin))
		return 0;
	/* A very light marginal task moves a price in jumps, between which it only seems behind. */
	if (plan->scale > LIGHTER_FACTOR * other->scale ||
	    2 * d->load * other_size < other->load * size)
		return 0;
	shipment.margins = (__u64)gap / (__u64)margin;
	return balance_ship(plan, &shipment);
}
