/* SPDX-License-Identifier: GPL-2.0-only */
/* The planner's look at a domain: its running tasks and the heads of its queues, as gangs. */
#pragma once

#include "sched/clocks.h"
#include "sched/place.h"
#include "sched/reserve.h"

/* A VM that has been idle for this many slots has no width any more. */
#define WIDTH_MEMORY 16
/* A gang that has found no room for so many slots will run only as fillers. */
#define MISFIT_SLOTS 4

INLINE struct gang *gang_at(struct plan *plan, __u32 index)
{
	return &plan->gangs[bounded(index, MAX_MEMBERS)];
}

INLINE struct member *member_at(struct plan *plan, __u32 index)
{
	return &plan->members[bounded(index, MAX_MEMBERS)];
}

SUBPROG __u32 find_gang(struct plan *plan NONNULL, const struct task *t NONNULL)
{
	struct vm *vm = gang_of(t) && t->urgency.class != OVERDUE ? vm_of(t) : NULL;
	struct part *part = vm ? part_of(vm, t->place.domain) : NULL;

	if (part && part->seen_in == plan->slot)
		return part->gang;
	if (part) {
		if (plan->slot - part->seen_in > WIDTH_MEMORY)
			*part = (struct part){};
		if (plan->slot / WIDTH_MEMORY != part->seen_in / WIDTH_MEMORY) {
			part->pins[1] = part->pins[0];
			part->pins[0] = 0;
		}
		part->seen_in = plan->slot;
		part->gang = plan->nr_gangs;
	}
	*gang_at(plan, plan->nr_gangs) = (struct gang){
		.vm = vm ? t->facts.vm : 0, .level = -FIRST, .lead = 2 * FIRST, .first = NO_MEMBER
	};
	return plan->nr_gangs++;
}

/*
 * A gang stands where the vCPU that is furthest ahead does, on the CPU that is most in demand.
 * Returns the gang.
 */
SUBPROG __u32 enlist(struct plan *plan NONNULL, const struct task *t NONNULL, __s64 standing,
		     __u32 index)
{
	const __u32 found = find_gang(plan, t);
	struct gang *gang = gang_at(plan, found);
	const __u64 allowed = t->facts.stuck ? bitmap_bit(index) : t->place.allowed;
	const __s64 level = level_of(t->place.cpu);

	*member_at(plan, plan->nr_members) =
		(struct member){ .allowed = allowed,
				 .next = gang->first,
				 .gang = found,
				 .index = index,
				 .running = t->place.state == TASK_RUNNING,
				 .competes_for_core = is_sealed(t) || clashes(t, t->place.cpu) };
	gang->sealed |= is_sealed(t);
	gang->apart |= gang->size && gang->cookie != t->facts.cookie;
	gang->cookie = t->facts.cookie;
	gang->floor += floor_of(t);
	gang->arrears_ns = greater(gang->arrears_ns, t->floor.arrears_ns);
	if (settings.traces)
		plan->trace.members[bounded(plan->nr_members, MAX_MEMBERS)] =
			(struct traced_member){ standing - level, t->tid };
	gang->first = plan->nr_members++;
	gang->size++;
	gang->allowed |= allowed;
	plan->wanted |= t->place.state == TASK_RUNNING ? 0 : t->place.allowed;
	gang->pins |= has_several(t->place.allowed) ? 0 : t->place.allowed;
	gang->roams |= has_several(t->place.domains);
	gang->spent |= is_spent(t);
	gang->overdue = t->urgency.class == OVERDUE && t->place.state != TASK_RUNNING;
	gang->load += t->fair.weight * t->load.activity / ONE;
	if (plan->wanted & bitmap_bit(index))
		plan->load += t->fair.weight * t->load.activity / ONE;
	gang->level = least(gang->level, level);
	if (standing - level > gang->lead) {
		gang->lead = standing - level;
		gang->weight = t->fair.weight;
		gang->tid = t->tid;
	}
	return found;
}

SUBPROG int see_waiting(struct plan *plan NONNULL, struct task *t NONNULL, __u32 index, __u64 now)
{
	struct seat *seat = seat_at(plan, index);
	__u32 idle;

	plan->cursor++;
	/* A CPU may have gone idle just as this task was queued, and neither have seen the other.
	 */
	idle = (has_several(t->place.domains) || settings.hint_role == HINT_READER) &&
			       plan->cursor == 1
		       ? claim_idle(t, t->place.cpu, PROSPECT_BLOCKED, now)
		       : NO_CPU;
	if (idle != NO_CPU)
		env_wake(idle);
	/* The clock may have gone back, or its weight up. */
	if (-lag_of(t) > most_ahead(t))
		bound_lag(t, 0);
	t->urgency.overdrawn = false; /* It counts against its gang now. */
	if (t->facts.reserve)
		note_arrears(t, now);
	seat->offer = least(seat->offer, rank_of(t, 0));
	seat->waiting_vms |= scatter_bit(t);
	return enlist(plan, t, standing_of(t->fair.vtime, t->place.cpu), index);
}

SUBPROG int see_queue(struct plan *plan NONNULL, __u32 domain, __u32 index, __u64 now)
{
	const __u32 cpu = cpu_at(domain, index), nr_queued = env_nr_queued(cpu);
	const __u64 load = plan->load;
	struct task *t;

	*seat_at(plan, index) = (struct seat){ .offer = RANK_NOBODY, .core = place_of(cpu)->core };
	rivalry_at(plan, index)->allowed = 0;
	if (is_taken(cpu, now))
		plan->usable_cores &= ~place_of(cpu)->core;
	else
		plan->usable |= bitmap_bit(index);
	if (!nr_queued)
		return 0;
	plan->nonempty |= bitmap_bit(index);
	plan->cursor = 0;
	for_each_queued(t, cpu) {
		if (t->place.cpu == cpu)
			see_waiting(plan, t, index, now);
		if (plan->cursor >= MAX_MEMBERS / DOMAIN_CPUS - 1)
			break;
	}
	plan->load = load + (plan->load - load) * nr_queued / greater(plan->cursor, 1);
	return 0;
}

/* As it would stand if it were charged and queued now. One in the midst of a long turn goes on. */
SUBPROG int see_running(struct plan *plan NONNULL, __u32 domain, __u32 index, __u64 now)
{
	const __u32 cpu = cpu_at(domain, index);
	const struct cpu *c = env_cpu(cpu);
	struct task *t = c->tid ? env_task(c->tid) : NULL;
	struct seat *seat = seat_at(plan, index);
	__u64 ran_ns;

	if (!t || t->place.state != TASK_RUNNING || t->place.cpu != cpu)
		return 0;
	ran_ns = excess(now, c->started_at);
	if (t->facts.reserve)
		note_arrears(t, now);
	seat->arrears_ns = t->floor.arrears_ns;
	seat->busy = true;
	seat->class = t->urgency.class;
	seat->background = t->facts.background;
	seat->penalty = t->fair.penalty;
	seat->head_start = t->fair.head_start;
	seat->standing = c->contended ? standing_of(t->fair.vtime, cpu) +
						virtual(ran_ns, t->fair.weight) -
						virtual(t->fair.prepaid_ns, t->fair.weight)
				      : level_of(cpu);
	seat->standing += virtual(burst_of(t, t->fair.awake_ns + ran_ns), t->fair.weight);
	return enlist(plan, t, now + SLOT_NS / 2 < t->fair.turn_end ? FIRST : seat->standing,
		      index);
}

/*
 * A gang's width is what it used when it was last planned, and not its number of vCPUs: half-idle
 * VMs would crowd out the rest. Some of a barrier's vCPUs sleep at any moment, and they need room
 * too.
 */
SUBPROG int size_up(struct plan *plan NONNULL, struct gang *gang NONNULL, __u32 domain)
{
	struct vm *vm = gang->vm ? env_vm(gang->vm) : NULL;
	struct part *part;
	__u32 usual;

	gang->key = gang->level + gang->lead;
	gang->starved = gang->overdue || is_starved(-gang->lead, gang->weight);
	/* Then no gang's head start counts. */
	if (gang->starved)
		gang->key += gang->overdue ? FIRST : FIRST / 4;
	if (gang->arrears_ns && !gang->overdue)
		gang->key = standing_in_arrears(gang->arrears_ns);
	plan->floor += gang->floor;
	plan->floor_cpus |= gang->floor ? gang->allowed : 0;
	gang->width = 1;
	if (!vm)
		return 0;
	part = part_of(vm, domain);
	if (part->planned_in + 1 == plan->slot) {
		part->samples[2] = part->samples[1];
		part->samples[1] = part->samples[0];
		part->samples[0] = lesser(gang->size, DOMAIN_CPUS);
	}
	usual = (part->samples[0] + part->samples[1] + part->samples[2] + 1) / 3;
	/* A pinned vCPU that wakes can use no sibling's CPU, so its own must be the gang's. */
	part->pins[0] |= gang->pins;
	gang->allowed |= part->pins[0] | part->pins[1];
	usual = greater(usual, count_bits(part->pins[0] | part->pins[1]));
	part->width = gang->width = lesser(greater(gang->size, usual), DOMAIN_CPUS);
	/* A wide VM that waits as a whole takes its turn at home. Otherwise any part may ask. */
	if (span_of(vm) == 1 || vm->home == domain + 1 || vm->nr_waiting < vm->nr_vcpus * 3 / 4)
		gang->penalty = virtual(head_start_ns(vm, gang->width), gang->weight);
	gang->key -= (__s64)gang->penalty;
	gang->misfit = part->nr_misfits >= MISFIT_SLOTS;
	if (span_of(vm) == 1)
		return 0;
	gang->booked = vm->booked[plan->slot % 2] == plan->slot;
	plan->is_booked |= gang->booked;
	gang->wide = true;
	gang->detour = (__s64)gang->penalty + virtual(head_start_ns(vm, gang->width), gang->weight);
	part->is_spent = gang->spent;
	return 0;
}

/* Its vCPUs here may all be asleep, and are about to be woken by those in other domains. */
SUBPROG int see_booked(struct plan *plan NONNULL, __u32 domain)
{
	const struct booking *booking = &env_domain(domain)->bookings[plan->slot % 2];
	const __u64 key = booking->slot == plan->slot ? booking->vm : 0;
	struct vm *vm = key ? env_vm(key) : NULL;
	struct part *part = vm ? part_of(vm, domain) : NULL;

	if (!part || part->seen_in == plan->slot || plan->slot - part->seen_in > WIDTH_MEMORY ||
	    plan->nr_gangs >= MAX_MEMBERS)
		return 0;
	plan->is_booked = true;
	*gang_at(plan, plan->nr_gangs++) = (struct gang){ .vm = key,
							  .key = -FIRST,
							  .allowed = plan->usable,
							  .width = part->width,
							  .wide = true,
							  .booked = true };
	return 0;
}

/* Running tasks come last, and so first in their gangs, where they keep their CPUs. */
INLINE void take_census(struct plan *plan, __u32 domain, __u64 now)
{
	__u32 nr_waiting, n;

	plan->usable = plan->nonempty = plan->wanted = plan->load = 0;
	plan->floor = plan->floor_cpus = 0;
	plan->is_booked = false;
	plan->usable_cores = ~0ULL;
	plan->has_idle_core = env_domain(domain)->idle_cores;
	plan->nr_members = plan->nr_gangs = plan->nr_rivalries = 0;
	for_range(n, 0, extent_of(domain)->size) {
		if (env_cpu(cpu_at(domain, n))->reserved_for)
			charge_reserve(cpu_at(domain, n), now);
	}
	for_range(n, 0, extent_of(domain)->size)
		see_queue(plan, domain, n, now);
	nr_waiting = plan->nr_members;
	for_range(n, 0, extent_of(domain)->size)
		see_running(plan, domain, n, now);
	for_range(n, 0, plan->nr_gangs)
		size_up(plan, gang_at(plan, n), domain);
	see_booked(plan, domain);
	for_range(n, 0, nr_waiting)
		note_rival(plan, member_at(plan, n), gang_at(plan, member_at(plan, n)->gang),
			   domain);
}
