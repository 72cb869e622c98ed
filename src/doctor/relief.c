// SPDX-License-Identifier: GPL-2.0-only
#include "doctor/relief.h"

#include "doctor/moving.h"
#include "doctor/rival.h"
#include "doctor/weighing.h"

#define MAX_CHANGES_FOR_ONE 4

/* A move costs nobody anything, so it comes first, unless the rival may follow or is a lodger. */
static bool find_change(struct plan *plan, const struct runner *victim, enum bar bar)
{
	const struct runner *rival = rival_of(plan->model, victim, false, true).busiest;
	const bool is_task = rival && rival->task;

	if (rival && rival->unseen && plan_outweigh(plan, victim, rival, bar))
		return true;
	if (is_task && rival->group == victim->group && rival->group != NO_GROUP &&
	    (plan_move(plan, victim, rival, bar) || plan_outweigh(plan, victim, rival, bar)))
		return true;
	if (plan_move(plan, victim, victim, bar) || plan_outweigh(plan, victim, rival, bar))
		return true;
	if (is_task && plan_move(plan, victim, rival, bar))
		return true;
	rival = rival_of(plan->model, victim, true, true).busiest;
	if (rival && rival->vm && plan_move(plan, victim, rival, bar))
		return true;
	return rival && rival->task && rival->realtime && !rival->task->kernel &&
	       plan_try(plan, (struct change){ .kind = CHANGE_DEMOTE, victim, rival }, bar);
}

void plan_relieve(struct plan *plan, struct runner *victim)
{
	for (int n = 0; n < MAX_CHANGES_FOR_ONE && runner_loss(victim) > TOLERABLE_LOSS; n++)
		if (!find_change(plan, victim, BAR_CURES) && !find_change(plan, victim, BAR_HELPS))
			break;
}
