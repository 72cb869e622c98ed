/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Divides the CPUs that a team may use among its members, so that no two can meet.
 *
 * Each member gets a seat, if possible where it is, and then all the other CPUs are dealt out: as
 * whole cores, and evenly within each cache and node. Every set thus reaches into every part of the
 * host. The kernel still balances load, and can still keep a VM near its memory or move it away.
 */
#pragma once

#include "backend/affinity/team.h"

struct span {
	__u32 first, end;
};

INLINE struct span partition_core(const struct team *team, __u32 index)
{
	const __u32 core = team->sites[index].core;
	struct span span = { index, index + 1 };

	while (span.first && team->sites[span.first - 1].core == core)
		span.first--;
	while (span.end < team->nr_sites && team->sites[span.end].core == core)
		span.end++;
	return span;
}

INLINE bool partition_core_is_free(const struct team *team, __u32 index)
{
	const struct span core = partition_core(team, index);

	for (__u32 i = core.first; i < core.end; i++)
		if (team->sites[i].owner != NO_OWNER)
			return false;
	return true;
}

/* No member is confined to slow cores unless it was already. */
INLINE bool partition_may_seat(const struct team *team, const struct member *member, __u32 index)
{
	const struct site *seat = &team->sites[index];

	if (seat->owner != NO_OWNER || !site_is_in(seat, member->allowed))
		return false;
	for (__u32 i = 0; seat->slow && i < team->nr_sites; i++)
		if (!team->sites[i].slow && site_is_in(&team->sites[i], member->allowed))
			return false;
	return true;
}

/* In order of weight: a core to itself, fewer tasks in the way, nearness, and then any load. */
INLINE __u64 partition_seat_cost(const struct team *team, const struct member *member, __u32 index)
{
	const struct site *from = &team->sites[member->site], *to = &team->sites[index];
	const __u64 distance = (to != from) + (to->cache != from->cache) + (to->node != from->node);
	const __u64 nr_rivals = lesser((site_foreign_load(to) + WHOLE / 2) / WHOLE, 0xffff);
	const struct span core = partition_core(team, index);
	__u32 core_load = 0;

	for (__u32 i = core.first; i < core.end; i++)
		core_load += site_foreign_load(&team->sites[i]);
	return (__u64)!partition_core_is_free(team, index) << 56 | nr_rivals << 40 |
	       distance << 32 | core_load;
}

INLINE int partition_best_seat(const struct team *team, const struct member *member)
{
	__u64 least = ~0ULL;
	int best = NO_OWNER;

	for (__u32 i = 0; i < team->nr_sites; i++) {
		const __u64 cost = partition_seat_cost(team, member, i);

		if (cost < least && partition_may_seat(team, member, i)) {
			least = cost;
			best = i;
		}
	}
	return best;
}

INLINE void partition_give(struct team *team, __u32 owner, __u32 index)
{
	struct member *member = &team->members[owner];
	struct site *site = &team->sites[index];

	site->owner = owner;
	member->given[site->cpu / 64] |= bitmap_bit(site->cpu);
	member->room += WHOLE * WHOLE / (WHOLE + site_foreign_load(site));
	member->in_cache++;
	member->in_node++;
}

INLINE void partition_give_core(struct team *team, __u32 owner, __u32 index)
{
	const struct span core = partition_core(team, index);

	for (__u32 i = core.first; i < core.end; i++)
		if (team->sites[i].owner == NO_OWNER &&
		    site_is_in(&team->sites[i], team->members[owner].allowed))
			partition_give(team, owner, i);
}

INLINE void partition_seat(struct team *team, __u32 owner, __u32 index)
{
	team->members[owner].seat = index;
	partition_give(team, owner, index);
}

INLINE bool partition_seat_all(struct team *team)
{
	struct member *members = team->members;

	for (__u32 i = 0; i < team->nr_members; i++)
		if (members[i].fixed)
			partition_seat(team, i, members[i].site);
	for (__u32 i = 0; i < team->nr_members; i++)
		if (!members[i].fixed && partition_core_is_free(team, members[i].site) &&
		    partition_may_seat(team, &members[i], members[i].site))
			partition_seat(team, i, members[i].site);
	for (__u32 i = 0; i < team->nr_members; i++) {
		int seat;

		if (members[i].seat != NO_OWNER)
			continue;
		seat = partition_best_seat(team, &members[i]);
		if (seat == NO_OWNER)
			return false;
		partition_seat(team, i, seat);
	}
	return true;
}

/* Counts what each member has in the cache and in the node that begin at a site. */
INLINE void partition_enter_cache(struct team *team, __u32 first)
{
	const struct site *here = &team->sites[first];

	for (__u32 i = 0; i < team->nr_members; i++)
		team->members[i].in_cache = team->members[i].in_node = 0;
	for (__u32 i = 0; i < team->nr_sites; i++) {
		const struct site *site = &team->sites[i];

		if (site->owner == NO_OWNER || site->node != here->node)
			continue;
		team->members[site->owner].in_node++;
		team->members[site->owner].in_cache +=
			site->cache == here->cache && site->slow == here->slow;
	}
}

INLINE int partition_neediest(const struct team *team, const struct site *site)
{
	__u64 least = ~0ULL;
	int neediest = NO_OWNER;

	for (__u32 i = 0; i < team->nr_members; i++) {
		const struct member *member = &team->members[i];
		const __u64 wealth =
			(__u64)member->in_cache << 48 | (__u64)member->in_node << 32 | member->room;

		if (wealth < least && !member->fixed && site_is_in(site, member->allowed)) {
			least = wealth;
			neediest = i;
		}
	}
	return neediest;
}

/* Fills in each member's seat and given CPUs. Returns false if there are not enough to go round. */
INLINE bool partition(struct team *team)
{
	for (__u32 i = 0; i < team->nr_sites; i++)
		team->sites[i].owner = NO_OWNER;
	for (__u32 i = 0; i < team->nr_members; i++) {
		team->members[i].seat = NO_OWNER;
		team->members[i].room = 0;
		for (__u32 word = 0; word < BITMAP_WORDS(MAX_CPUS); word++)
			team->members[i].given[word] = 0;
	}
	if (!partition_seat_all(team))
		return false;
	for (__u32 i = 0; i < team->nr_members; i++)
		if (!team->members[i].fixed)
			partition_give_core(team, i, team->members[i].seat);

	for (__u32 i = 0; i < team->nr_sites; i++) {
		const struct site *site = &team->sites[i];
		int owner;

		if (!i || site->cache != site[-1].cache || site->node != site[-1].node ||
		    site->slow != site[-1].slow)
			partition_enter_cache(team, i);
		owner = site->owner == NO_OWNER ? partition_neediest(team, site) : NO_OWNER;
		if (owner != NO_OWNER)
			partition_give_core(team, owner, i);
	}
	return true;
}

/* Moves the members' load to their seats, so that the next team's partition reckons with it. */
INLINE void partition_book(struct team *team)
{
	for (__u32 i = 0; i < team->nr_members; i++) {
		const struct member *member = &team->members[i];
		struct site *from = &team->sites[member->site], *to = &team->sites[member->seat];

		if (from == to)
			continue;
		from->queue = excess(from->queue, member->demand);
		to->queue += excess(member->demand, to->idle);
		to->idle = excess(to->idle, member->demand);
	}
}
