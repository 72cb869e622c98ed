/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fairness between busy CPUs. Once a turn, each looks at one other queue, and takes a task from
 * it that is far enough behind its own choice to be worth the migration.
 */
#pragma once

#include "policy/contest.h"
#include "policy/nearby.h"
#include "policy/scatter.h"

#define SURVEY_EVERY_NS (TURN_NS * 3 / 4)

/* On a host with few crowded CPUs, a few draws find one sooner than one would. */
#define BALANCE_DRAWS 4

/* Which nearby CPU to look at, given a random number: three times in four, one in this cache. */
POLICY __u32 balance_neighbour(const struct place *place, __u32 random)
{
	__u32 reach = random % 4 && place->cache.count > 1 ? place->cache.count : place->nr_cpus;

	return reach > 1 ? 1 + random / 4 % (reach - 1) : 0;
}

/*
 * A task with a large share cannot make up later for the time it waits to be found. It looks at
 * this many CPUs itself, and goes to the one whose task is furthest ahead. One that is used to a
 * whole CPU has the most to lose, and seldom has to look.
 */
POLICY __u32 balance_push_draws(const struct contender *task, __u32 nr_cpus, __u64 now)
{
	__u64 quarters =
		4 * usage_value(task->claim.usage, now) / usage_worth(USAGE_MEMORY_NS, now);

	if (!quarters)
		return 0;
	return lesser(quarters >= 3 ? 24 : 4, excess(2ULL * nr_cpus, 3));
}

/* A light task that has woken will soon sleep: the one that it preempts need displace nobody. */
POLICY bool balance_may_wait_for(const struct contender *preemptor, __u64 now)
{
	return preemptor->just_woken && usage_is_light(preemptor->claim.usage, now);
}

struct pull {
	enum distance distance;
	__u32 siblings_there; /* on the CPU where it waits, apart from itself */
	__u32 siblings_here;
	bool stranded; /* its CPU has been taken from us */
};

/* The usage of a wide VM moves in large steps, so the margin grows with it. */
POLICY __u64 balance_margin(__u64 value, enum distance distance, __u64 now)
{
	return greater(usage_worth(TURN_NS, now), value / 160) << distance;
}

/*
 * A vCPU may not join a sibling, except to take its place: one that has a CPU to itself would
 * otherwise keep it for ever. Scattering then sends the displaced one the other way.
 */
POLICY bool balance_may_pull(const struct contender *remote, const struct contender *local,
			     const struct pull *pull, __u64 now)
{
	__u64 local_since = local->turn_end ? now : local->waiting_since;

	if (excess(now, remote->waiting_since) < TURN_NS / 2) /* Its cache is still warm. */
		return false;
	if (pull->stranded || scatter_allows(pull->siblings_there, pull->siblings_here))
		return true;
	return claims_share_vm(&remote->claim, &local->claim) &&
	       excess(local_since, remote->waiting_since) > 4 * TURN_NS;
}

POLICY bool balance_may_push(const struct claim *pushed, const struct contender *rival,
			     const struct pull *pull, __u64 now)
{
	return scatter_allows(pull->siblings_there, pull->siblings_here) &&
	       !contender_is_protected(rival, now) &&
	       !contender_is_left_to_finish(rival, pushed, now);
}

POLICY bool balance_pulls(const struct contender *remote, const struct contender *local,
			  const struct pull *pull, const struct match *match, __u64 now)
{
	struct standing standing = match->challenger;

	if (pull->stranded)
		return true;
	standing.value +=
		usage_worth(TURN_NS / 2, now) + balance_margin(standing.value, pull->distance, now);
	standing.value -= standing.value * remote->deficit / 1024;
	return standing_is_behind(standing, contest_standing(match->holder, local, remote, now));
}
