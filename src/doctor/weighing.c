// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/weighing.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_NICE 19
/* Where there is no cure: the part of the greatest possible gain to aim for, and the least. */
#define AIM 0.75
#define LEAST_GAIN 0.05

static bool is_below(const struct model *model, int group, int ancestor)
{
	while (group != NO_GROUP && group != ancestor)
		group = model->groups[group].parent;
	return group == ancestor;
}

/* Weights count only among siblings. This is the group of @own at the level where the two part. */
static int side_of(const struct model *model, const struct runner *own, const struct runner *other)
{
	int side = NO_GROUP;

	for (int at = own->group; !is_below(model, other->group, at); at = model->groups[at].parent)
		side = at;
	return side;
}

/* It takes the least step that reaches the goal. Anything more would only starve the neighbours. */
static bool climb(struct plan *plan, struct change change, int limit, enum bar bar)
{
	if (bar != BAR_CURES) {
		const double loss = runner_loss(change.victim);
		double gain;

		change.to = limit;
		gain = loss - plan_foresee(plan, change);
		if (gain < LEAST_GAIN)
			return false;
		change.goal = loss - AIM * gain;
	}
	for (change.to = change.from; change.to != limit;) {
		if (change.kind == CHANGE_RENICE)
			change.to = change.to + 5 < limit ? change.to + 5 : limit;
		else if (change.kind == CHANGE_RAISE)
			change.to = (int)lesser(2ULL * change.to, limit);
		else
			change.to = (int)greater(change.to / 2, limit);
		if (plan_try(plan, change, BAR_CURES))
			return true;
	}
	return false;
}

/* It rewrites the weights above pods, and only a restart changes the request of KubeVirt's. */
static bool is_the_kubelets(const char *path, enum change_kind kind, const struct snapshot_vm *vm)
{
	return strstr(path, "kubepods") &&
	       (kind == CHANGE_LOWER || vm->identity.manager == MANAGER_KUBEVIRT ||
		fnmatch("*[/-]pod*", path, 0) != 0);
}

static bool reweigh(struct plan *plan, enum change_kind kind, const struct runner *victim,
		    const struct runner *rival, enum bar bar)
{
	const struct model *model = plan->model;
	const bool v1 = model->snapshot->cgroup_v1;
	const int group = kind == CHANGE_RAISE ? side_of(model, victim, rival)
					       : side_of(model, rival, victim);

	if (group == NO_GROUP || is_the_kubelets(model->groups[group].path, kind, victim->vm))
		return false;
	return climb(plan,
		     (struct change){ kind, victim, rival, group,
				      .from = (int)model->groups[group].weight },
		     kind == CHANGE_RAISE ? (v1 ? 262144 : 10000) : (v1 ? 2 : 1), bar);
}

/* Otherwise the VMs mostly wait for each other, and the host's services would suffer for little. */
static bool is_worth_it(struct plan *plan, const struct runner *victim)
{
	const double loss = runner_loss(victim);
	const double least = plan_foresee(plan, (struct change){ .kind = CHANGE_VACATE, victim });

	return least < loss / 2 || 1 - least > 4 * (1 - loss);
}

bool plan_outweigh(struct plan *plan, const struct runner *victim, const struct runner *rival,
		   enum bar bar)
{
	if (!rival || rival->realtime || (bar != BAR_CURES && !is_worth_it(plan, victim)))
		return false;
	if (runner_may_be_reniced(rival) && rival->nice < MAX_NICE &&
	    side_of(plan->model, rival, victim) == NO_GROUP &&
	    climb(plan, (struct change){ CHANGE_RENICE, victim, rival, .from = rival->nice },
		  MAX_NICE, bar))
		return true;
	return reweigh(plan, CHANGE_RAISE, victim, rival, bar) ||
	       reweigh(plan, CHANGE_LOWER, victim, rival, bar);
}
