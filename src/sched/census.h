/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The planner's look at a domain: each CPU's task and the first SCAN_DEPTH of its queue, joined
 * into gangs.
 */
#pragma once

#include "sched/queue.h"

/* A VM that has been idle for this many slots has no width any more. */
#define WIDTH_MEMORY_SLOTS 16
#define GANG_PROBES 4 /* of the hash table. Past them, a VM may be planned as two gangs. */
/* A CPU is of no use to a plan if short runs leave less than one part in this many of it. */
#define OVERRUN_LEFT_PART 4

_Static_assert(MAX_MEMBERS == DOMAIN_CPUS * (SCAN_DEPTH + 1), "all that a census can see");

INLINE struct gang *gang_at(struct plan *plan, __u32 index)
{
	return &plan->gangs[bounded(index, MAX_MEMBERS)];
}

INLINE struct member *member_at(struct plan *plan, __u32 index)
{
	return &plan->members[bounded(index, MAX_MEMBERS)];
}

INLINE struct seat *seat_at(struct plan *plan, __u32 index)
{
	return &plan->seats[bounded(index, DOMAIN_CPUS)];
}

INLINE struct rivals *rivals_at(struct plan *plan, __u32 index)
{
	return &plan->rivals[bounded(index, 2 * DOMAIN_CPUS)];
}

#define for_each_member(member, plan, gang, n)                                           \
	(plan)->member_at = (gang)->first;                                               \
	for_range(n, 0, (gang)->size)                                                    \
		for (struct member *member = member_at(plan, (plan)->member_at); member; \
		     (plan)->member_at = member->next, member = NULL)

/* The gang of the VM with @key, which is new if the census has seen none. With 0, always new. */
SUBPROG __u32 census_find_gang(struct plan *plan NONNULL, __u64 key)
{
	__u32 bucket = NR_GANG_BUCKETS;

	for (__u32 probe = 0; key && probe < GANG_PROBES; probe++) {
		const __u32 at = bounded(hash_of(key) + probe, NR_GANG_BUCKETS);
		const __u32 found = plan->buckets[at];

		/* The table is never cleared, so an entry holds only if its gang points back. */
		if (found >= plan->nr_gangs || gang_at(plan, found)->bucket != at) {
			plan->buckets[at] = plan->nr_gangs;
			bucket = at;
			break;
		}
		if (gang_at(plan, found)->vm == key)
			return found;
	}
	*gang_at(plan, plan->nr_gangs) = (struct gang){
		.vm = key,
		.level = STANDING_MAX,
		.lead = -STANDING_MAX,
		.rear = STANDING_MAX,
		.domains = ~0ULL,
		.bucket = bucket,
		.width = 1,
	};
	return plan->nr_gangs++;
}

INLINE struct rivals census_new_rivals(__u64 allowed)
{
	return (struct rivals){ .allowed = allowed,
				.first = STANDING_MAX,
				.last = -STANDING_MAX,
				.level = -STANDING_MAX };
}

/* The entry for the tasks that may use @allowed. @index is the CPU of one of them. */
SUBPROG __u32 census_find_rivals(struct plan *plan NONNULL, __u64 allowed, __u32 index)
{
	for (__u32 n = DOMAIN_CPUS; has_several(allowed) && n < DOMAIN_CPUS + MAX_SETS; n++) {
		if (n == DOMAIN_CPUS + plan->nr_sets) {
			plan->nr_sets++;
			plan->rivals[n] = census_new_rivals(allowed);
		}
		if (plan->rivals[n].allowed == allowed) {
			plan->rivals[n].nr_members++;
			return n;
		}
	}
	return index;
}

/*
 * What a long wait is worth at a task's weight, up to the end of the coming slot. A plan comes a
 * little before a wait is a whole number of slots long.
 */
INLINE __u64 census_arrears(const struct plan *plan, const struct task *t)
{
	const __u64 waited_ns = excess(plan->now, t->place.since) + SLOT_NS / 2;

	if (!t->place.is_waiting || waited_ns < LATE_AFTER_NS)
		return 0;
	return (waited_ns + SLOT_NS) / USEC * t->load.weight;
}

/* For a task by itself. What a gang is owed of its reservation follows from its width. */
INLINE void census_note_floor(const struct plan *plan, struct gang *gang, const struct task *t)
{
	const struct floor *floor = reserve_floor(reserve_key_of(t));

	gang->behind_ns = floor ? reserve_behind_ns(floor, floor->width, plan->now) : 0;
	gang->floor = floor && (t->facts.is_vcpu || !t->facts.vm)
			      ? lesser(t->facts.reserve / greater(floor->width, 1), ONE)
			      : 0;
}

/* A vCPU that a sibling has woken needs a CPU among its gang's, however short its runs are. */
INLINE enum rank_class census_class(const struct task *t)
{
	const enum rank_class class = urgency_class(t);

	if (class == CUTS_IN && t->place.is_woken_by_sibling)
		return LIGHT;
	return class < PLANNED ? class : FILLER;
}

/*
 * A content task can be marginal by chance, as after a sleep. At its full weight it would pull the
 * clock up to the greedy tasks, so it counts only for the part that it uses.
 */
INLINE __u64 census_scale(const struct task *t)
{
	const __u64 used = t->load.inverse * ONE / greater(t->load.activity * ONE / FULL, 1);

	return greater(t->load.inverse, lesser(used, env_cpu(t->place.cpu)->orders.scale));
}

/*
 * A short or overdue task is done before its siblings could join it, and is a gang by itself. So is
 * one that only ticks, in whatever class.
 */
INLINE __u64 census_gang_of(const struct task *t, enum rank_class class)
{
	const bool ticks =
		!t->place.is_woken_by_sibling && fair_burst_ns(t, t->fair.awake_ns) < BRIEF_NS;

	return class < LIGHT || ticks ? 0 : gang_of(t);
}

SUBPROG int census_enlist(struct plan *plan NONNULL, const struct task *t NONNULL, __s64 standing,
			  __u32 index)
{
	const enum rank_class class = census_class(t);
	const __u32 found = census_find_gang(plan, census_gang_of(t, class));
	const __u64 allowed = t->facts.stuck ? bitmap_bit(index) : t->place.allowed;
	const __u64 load = t->load.weight * t->load.activity / FULL;
	const struct seat *seat = seat_at(plan, index);
	const __u64 arrears = census_arrears(plan, t);
	const __u32 rivals = census_find_rivals(
		plan,
		allowed | (cores_is_sealed(t) || cores_clash(t, t->place.cpu) ? seat->core : 0),
		index);
	struct gang *gang = gang_at(plan, found);

	*member_at(plan, plan->nr_members) =
		(struct member){ .allowed = allowed,
				 .standing = standing,
				 .inverse = t->load.inverse,
				 .scale = census_scale(t),
				 .tid = t->tid,
				 .is_of_vm = t->facts.vm,
				 .next = gang->first,
				 .gang = found,
				 .index = index,
				 .rivals = rivals,
				 .is_light =
					 class == LIGHT && (!t->place.is_waiting ||
							    plan->now < t->place.since + SLOT_NS),
				 .is_running = seat->running == t->tid };
	if (!gang->vm)
		census_note_floor(plan, gang, t);
	if (standing - seat->level > gang->lead) {
		gang->lead = standing - seat->level;
		gang->inverse = t->load.inverse;
	}
	gang->level = least(gang->level, seat->level);
	gang->class = greater(gang->class, class);
	gang->rear = least(gang->rear, class == FILLER ? standing : STANDING_MAX);
	if (arrears > gang->arrears) {
		gang->arrears = arrears;
		gang->latest = plan->nr_members;
	}
	gang->rivals = gang->size && gang->rivals != rivals ? NO_RIVALS : rivals;
	gang->is_away |= plan->now < t->asked.away_until;
	gang->is_linked |= t->place.is_woken_by_sibling;
	gang->is_sealed |= cores_is_sealed(t);
	gang->is_apart |= gang->size && gang->cookie != t->facts.cookie;
	gang->cookie = t->facts.cookie;
	gang->allowed |= allowed;
	gang->homes |= bitmap_bit(index);
	gang->pins |= has_several(t->place.allowed) ? 0 : t->place.allowed;
	gang->domains &= t->place.domains;
	gang->memory = t->facts.memory;
	gang->load += load;
	gang->weight += t->load.weight;
	rivals_at(plan, rivals)->load += load;
	gang->first = plan->nr_members++;
	gang->size++;
	plan->load += !plan->wanted || plan->wanted & bitmap_bit(index) ? load : 0;
	return 0;
}

/*
 * Whether a task is pinned behind short runs that fill its CPU, and is not far lighter than they
 * are. Its work piles up there, so its own runs cease to be short, and it would never catch up.
 */
INLINE bool census_is_shut_in(const struct plan *plan, const struct task *t, __u32 index)
{
	const struct cpu_shown *shown = &env_cpu(t->place.cpu)->shown;

	return !can_move(t) && !(plan->usable & bitmap_bit(index)) &&
	       plan->now > t->place.since + SLOT_NS / 2 && fair_is_eligible(t) &&
	       t->load.inverse <= 2 * RISE_FACTOR * shown->inverse;
}

SUBPROG int census_see_waiting(struct plan *plan NONNULL, struct task *t NONNULL, __u32 index)
{
	const __u64 waited_ns = excess(plan->now, t->place.since);
	struct seat *seat = seat_at(plan, index);
	const __s64 standing =
		least(most(fair_standing(t->fair.deadline, t->place.cpu), seat->level),
		      seat->level + fair_beyond_margin(t, LEAD_MAX_NS + SLOT_NS));

	plan->nr_seen++;
	if (seat->unseen == t->tid)
		seat->unseen = 0;
	plan->mask &= t->place.allowed;
	plan->wanted |= (t->facts.stuck ? 0 : t->place.allowed) | bitmap_bit(index);
	if (place_is_leaving(t, plan->now)) {
		plan->nr_leaving++;
		seat->has_leaver = true;
	}
	seat->must_review |= waited_ns > REVIEW_AFTER_SLOTS * SLOT_NS;
	seat->waiting_vms |= scatter_bit(t);
	if (census_is_shut_in(plan, t, index))
		urgency_ask(t, OVERDUE, SHORT_NS, plan->now);
	if (can_move(t)) {
		/* A CPU that is taken reviews nothing. A moment's run takes the task elsewhere. */
		if (waited_ns > REVIEW_AFTER_SLOTS * SLOT_NS && !(plan->usable & bitmap_bit(index)))
			urgency_ask(t, OVERDUE, URGENCY_SLACK_NS, plan->now);
		plan->waiting |= bitmap_bit(index);
		plan->exports |= t->place.domains;
	}
	if (queue_is_on_offer(t))
		seat->offer =
			least(seat->offer, rank_in(urgency_class(t), standing + rank_penalty(t)));
	/* It takes a new weight only as it runs, and what it misses until then is lost. */
	if (urgency_class(t) != OVERDUE && standing - seat->level > fair_behind_margin(t) &&
	    weight_has_risen(t))
		urgency_ask(t, OVERDUE, URGENCY_SLACK_NS, plan->now);
	/* A short task that is about to run needs no CPU for the whole slot. */
	if (census_class(t) <= CUTS_IN && waited_ns < SHORT_NS && plan->usable & bitmap_bit(index))
		return 0;
	return census_enlist(plan, t, standing, index);
}

/* Returns for how long tasks that cut in have run on a CPU since the last census. */
SUBPROG __u64 census_take_cut_ins(struct plan *plan NONNULL, __u32 index)
{
	__u64 *seen_ns = &plan->cut_in_ns[bounded(index, DOMAIN_CPUS)];
	const __u64 ran_ns = env_cpu(cpu_at(plan->domain, index))->own.cut_in_ns - *seen_ns;

	*seen_ns += ran_ns;
	return ran_ns;
}

/*
 * Short runs get no seats, but those that follow each other, as at the two ends of a pipe, can fill
 * a CPU for good. A task that was seated there would starve.
 */
INLINE bool census_is_overrun(const struct plan *plan, __u64 cut_in_ns)
{
	const __u64 span_ns = greater(plan->now - env_domain(plan->domain)->planned_at, SLOT_NS);

	return cut_in_ns > span_ns - span_ns / OVERRUN_LEFT_PART;
}

SUBPROG int census_see_queue(struct plan *plan NONNULL, __u32 index)
{
	const __u32 cpu = cpu_at(plan->domain, index);
	const __u32 started = env_cpu(cpu)->own.started, nr_queued = env_nr_queued(cpu);
	struct seat *seat = seat_at(plan, index);
	const __u64 load = plan->load;
	struct task *t;

	*seat = (struct seat){ .core = place_of(cpu)->core,
			       .cache = place_of(cpu)->cache,
			       .level = fair_level(cpu),
			       .offer = RANK_NOBODY,
			       .unseen = nr_queued < SCAN_DEPTH ? started : 0,
			       .forward = NO_SEAT,
			       .is_queued = nr_queued };
	*rivals_at(plan, index) = census_new_rivals(bitmap_bit(index));
	if (env_cpu(cpu)->asked.reserved_for)
		reserve_charge(cpu, plan->now);
	if (census_is_overrun(plan, census_take_cut_ins(plan, index)) ||
	    idle_is_taken(cpu, plan->now))
		plan->usable_cores &= ~seat->core;
	else
		plan->usable |= bitmap_bit(index);
	if (!nr_queued)
		return 0;
	plan->nr_seen = 0;
	plan->mask = ~0ULL;
	for_each_queued(t, cpu) {
		if (t->place.cpu == cpu && t->place.is_waiting)
			census_see_waiting(plan, t, index);
		if (plan->nr_seen >= lesser(nr_queued, SCAN_DEPTH))
			break;
	}
	if (nr_queued > SCAN_DEPTH) {
		plan->crowded |= plan->mask;
		plan->load = load + (plan->load - load) * nr_queued / SCAN_DEPTH;
		seat->must_review =
			!((plan->slot + index) %
			  lesser(1 + nr_queued / REVIEW_TASKS_PER_SLOT, REVIEW_MAX_SLOTS));
	} else if ((plan->slot + index) % REVIEW_AFTER_SLOTS) {
		seat->must_review = false;
	}
	seat->must_review |= seat->has_leaver;
	return 0;
}

/*
 * As it would stand if it were charged and queued now. One in the midst of a long turn goes on,
 * though not at the cost of a task that is at the clock.
 */
SUBPROG int census_see_running(struct plan *plan NONNULL, __u32 index)
{
	const __u32 cpu = cpu_at(plan->domain, index);
	const struct cpu *c = env_cpu(cpu);
	const struct task *t = c->shown.tid ? env_task(c->shown.tid) : NULL;
	struct seat *seat = seat_at(plan, index);
	__s64 standing;

	if (!t || t->place.cpu != cpu || census_class(t) <= CUTS_IN ||
	    (t->place.state != TASK_RUNNING && t->place.state != TASK_PICKED))
		return 0;
	seat->running = t->tid;
	/* One that began on a quiet host has no weight to go by yet. */
	seat->must_choose = is_contended(cpu) &&
			    plan->now > t->load.flattened_at + WEIGH_EVERY_NS &&
			    plan->now > c->shown.charged_at + SHORT_NS;
	if (place_is_leaving(t, plan->now)) {
		plan->nr_leaving++;
		seat->must_choose = true;
		return 0;
	}
	standing =
		fair_standing(fair_deadline_after(t, excess(plan->now, c->shown.charged_at)), cpu);
	seat->in_long_turn = plan->now + SLOT_NS / 2 < t->fair.turn_end;
	if (seat->in_long_turn)
		standing =
			least(standing, seat->level + to_virtual(CREDIT_NS / 2, c->orders.scale));
	return census_enlist(plan, t, standing, index);
}

/*
 * A task that is being preempted is for a moment neither shown nor queued, and a plan without it
 * would give its slot to any other, however light. That is no rare chance: the kernel's timers
 * expire at ticks, and so do slots. A task is queued before its successor starts, so it is the
 * one that had started last before the look at the queue.
 */
SUBPROG int census_see_displaced(struct plan *plan NONNULL, __u32 index)
{
	const __u32 cpu = cpu_at(plan->domain, index);
	const struct seat *seat = seat_at(plan, index);
	const bool is_missing = seat->unseen && seat->unseen != seat->running &&
				plan->now < env_cpu(cpu)->shown.charged_at + SHORT_NS;
	const struct task *t = is_missing ? env_task(seat->unseen) : NULL;

	if (!t || t->place.cpu != cpu || t->spare.is_on || census_class(t) <= CUTS_IN ||
	    place_is_leaving(t, plan->now) ||
	    (t->place.state != TASK_RUNNING && t->place.state != TASK_STOPPED &&
	     t->place.state != TASK_WAITING))
		return 0;
	return census_enlist(plan, t, most(fair_standing(t->fair.deadline, cpu), seat->level),
			     index);
}

/*
 * A gang's width is what it used when it was last planned, and not its number of vCPUs: half-idle
 * VMs would crowd out the rest. Some of a barrier's vCPUs sleep at any moment, and they need room
 * too. A pinned one that wakes can use no sibling's CPU, so its own must be the gang's.
 */
INLINE void census_measure_width(const struct plan *plan, struct gang *gang, struct part *part)
{
	__u32 usual;

	if (plan->slot - part->seen_in > WIDTH_MEMORY_SLOTS)
		*part = (struct part){};
	if (plan->slot / WIDTH_MEMORY_SLOTS != part->seen_in / WIDTH_MEMORY_SLOTS) {
		part->pins[1] = part->pins[0];
		part->pins[0] = 0;
	}
	if (part->planned_in + 1 == plan->slot) {
		part->samples[2] = part->samples[1];
		part->samples[1] = part->samples[0];
		part->samples[0] = gang->is_linked ? lesser(gang->size, DOMAIN_CPUS) : 0;
	}
	part->seen_in = plan->slot;
	part->pins[0] |= gang->pins;
	gang->pins = gang->pins ? part->pins[0] | part->pins[1] : 0;
	gang->allowed |= gang->pins;
	gang->kept = (gang->pins ?: part->seats) & ~gang->homes;
	usual = greater(greater(part->samples[0], part->samples[1]), part->samples[2]);
	gang->width = greater(greater(gang->size, usual), count_bits(gang->pins));
	part->width = lesser(gang->width, DOMAIN_CPUS);
}

/* A gang stands where the vCPU that is furthest ahead does, on the CPU that is most in demand. */
INLINE __s64 census_standing_of(const struct gang *gang)
{
	return gang->level + gang->lead;
}

/* Running tasks come last, and so first in their gangs. */
INLINE void census_take(struct plan *plan)
{
	const __u32 size = extent_of(plan->domain)->size;
	__u32 n;

	plan->usable = plan->waiting = plan->wanted = plan->exports = plan->load = 0;
	plan->usable_cores = ~0ULL;
	plan->crowded = 0;
	plan->nr_members = plan->nr_gangs = plan->nr_sets = plan->nr_leaving = 0;
	for_range(n, 0, size)
		census_see_queue(plan, n);
	for_range(n, 0, size) {
		census_see_running(plan, n);
		census_see_displaced(plan, n);
	}
}
