// SPDX-License-Identifier: GPL-2.0-only
/*
 * An episode begins with a bad snapshot, and ends with the last bad one before the VM recovers. A
 * short lull just below the threshold does not end it, or a VM that hovers there would have
 * hundreds.
 *
 * A VM may also go from one trouble straight into another. Snapshots with one culprit and a like
 * loss make a streak, and a streak begins a new episode if it is far better or worse than the
 * episode so far, or if it replaces a culprit that had been steady. On a host that is simply full,
 * the busiest neighbour changes all the time, and no culprit is steady.
 */
#include "stats/episode.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

/* None of these was measured. One snapshot is never enough, since it may be a trouble's edge. */
#define MAX_LULL_SNAPSHOTS 4
#define MIN_SNAPSHOTS 2
#define STEADY_SHARE 0.8
#define UNLIKE_FACTOR 2
#define UNLIKE_LOSS 0.2

struct means sums_means(const struct sums *sums)
{
	const double steal_s = sums->steal_s > 0 ? sums->steal_s : NAN;
	const double seconds = sums->seconds > 0 ? sums->seconds : NAN;

	return (struct means){ (sums->wait + sums->held) / steal_s, sums->wait / steal_s,
			       sums->held / steal_s, sums->cpus / seconds, sums->demand / seconds };
}

static void extend(struct stretch *stretch, const struct stretch *next)
{
	if (!next->nr_snapshots)
		return;
	if (!stretch->nr_snapshots) {
		*stretch = *next;
		return;
	}
	stretch->to = next->to;
	stretch->nr_snapshots += next->nr_snapshots;
	stretch->seconds += next->seconds;
	stretch->wait_s += next->wait_s;
	stretch->held_s += next->held_s;
	stretch->lost_s += next->lost_s;
	if (next->worst > stretch->worst) {
		stretch->worst = next->worst;
		stretch->worst_at = next->worst_at;
	}
}

static bool are_unlike(const struct stretch *a, const struct stretch *b)
{
	const double one = a->lost_s / a->seconds, other = b->lost_s / b->seconds;

	return fabs(one - other) >= UNLIKE_LOSS &&
	       (one >= UNLIKE_FACTOR * other || other >= UNLIKE_FACTOR * one);
}

/* The shares stay sorted, the largest first. */
static int absorb_streak(struct cutter *cutter)
{
	struct blame_share share = { cutter->streak_blame, 0 };
	size_t at = 0;

	while (at < cutter->nr_shares && cutter->shares[at].blame != share.blame)
		at++;
	if (at == cutter->nr_shares && ARRAY_APPEND(cutter->shares, cutter->nr_shares, share))
		return -ENOMEM;
	share.lost_s = cutter->shares[at].lost_s + cutter->streak.lost_s;
	for (; at && cutter->shares[at - 1].lost_s < share.lost_s; at--)
		cutter->shares[at] = cutter->shares[at - 1];
	cutter->shares[at] = share;
	extend(&cutter->episode.stretch, &cutter->streak);
	cutter->streak.nr_snapshots = 0;
	return 0;
}

static int emit(struct cutter *cutter, struct episodes *episodes)
{
	struct episode episode = cutter->episode;

	for (size_t i = 0; i < cutter->nr_shares && i < EPISODE_CULPRITS; i++)
		episode.culprits[i] = cutter->shares[i];
	cutter->episode.stretch.nr_snapshots = 0;
	cutter->nr_shares = 0;
	return ARRAY_APPEND(episodes->items, episodes->nr, episode);
}

static bool streak_is_new_trouble(const struct cutter *cutter)
{
	const struct stretch *so_far = &cutter->episode.stretch;

	if (cutter->streak.nr_snapshots < MIN_SNAPSHOTS || so_far->nr_snapshots < MIN_SNAPSHOTS)
		return false;
	return are_unlike(so_far, &cutter->streak) ||
	       (cutter->shares->blame != cutter->streak_blame &&
		cutter->shares->lost_s >= STEADY_SHARE * so_far->lost_s);
}

static bool is_named(const struct blame *blame)
{
	return strcmp(blame->kind, "vm") == 0 || strcmp(blame->kind, "process") == 0;
}

static bool may_mean(const struct blame *vague, const struct blame *named)
{
	if (!is_named(named) || is_named(vague) || vague->is_meant)
		return false;
	return strcmp(vague->kind, "cgroup") != 0 || strcmp(vague->name, named->cgroup) == 0;
}

/*
 * A VM or a process has no figures in the snapshots in which it begins and ends. There, doctor can
 * blame only its cgroup, or nobody in particular. One such snapshot on each side of those that name
 * a culprit is put down to that culprit.
 */
static const struct blame *name_the_edges(struct cutter *cutter, const struct blame *blame)
{
	const bool may_stand_in = !TAKE(cutter->has_stood_in);

	if (!cutter_is_open(cutter) || blame == cutter->streak_blame)
		return blame;
	if (cutter->streak.nr_snapshots == 1 && may_mean(cutter->streak_blame, blame))
		cutter->streak_blame = blame;
	cutter->has_stood_in = may_stand_in && may_mean(blame, cutter->streak_blame);
	return cutter->has_stood_in ? cutter->streak_blame : blame;
}

int cutter_close(struct cutter *cutter, struct episodes *episodes)
{
	int err;

	if (!cutter_is_open(cutter))
		return 0;
	err = absorb_streak(cutter) ?: emit(cutter, episodes);
	cutter->streak_blame = NULL;
	cutter->lull.nr_snapshots = 0;
	return err;
}

int cutter_add(struct cutter *cutter, const struct stretch *next, const struct blame *blame,
	       struct episodes *episodes)
{
	int err = 0;

	if (!blame) {
		if (next->worst < NOTABLE_LOSS || cutter->lull.nr_snapshots == MAX_LULL_SNAPSHOTS)
			return cutter_close(cutter, episodes);
		if (cutter_is_open(cutter))
			extend(&cutter->lull, next);
		return 0;
	}
	blame = name_the_edges(cutter, blame);
	/* A fault never hides in an episode that is meant, and a lull leads to no other trouble. */
	if (cutter_is_open(cutter) &&
	    (blame->is_meant != cutter->streak_blame->is_meant ||
	     (cutter->lull.nr_snapshots && are_unlike(&cutter->streak, next))))
		err = cutter_close(cutter, episodes);
	if (cutter_is_open(cutter)) {
		extend(&cutter->streak, &cutter->lull);
		cutter->lull.nr_snapshots = 0;
		if (blame != cutter->streak_blame || are_unlike(&cutter->streak, next))
			err = absorb_streak(cutter);
	}
	cutter->streak_blame = blame;
	extend(&cutter->streak, next);
	return err ?: streak_is_new_trouble(cutter) ? emit(cutter, episodes) : 0;
}

void cutter_free(struct cutter *cutter)
{
	free(cutter->shares);
}
