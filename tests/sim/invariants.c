// SPDX-License-Identifier: GPL-2.0-only
/* What must hold of the core's state in every run: see sched/task.h and sched/fair.h. */
#include "parts.h"
#include "sched/fair.h"

#define FROM(state) (1U << TASK_##state)

static const unsigned int sources[] = {
	[TASK_ASLEEP] = FROM(STOPPED) | FROM(WAITING) | FROM(THROTTLED) | FROM(PICKED),
	[TASK_WOKEN] = FROM(ASLEEP),
	[TASK_WAITING] =
		FROM(WOKEN) | FROM(STOPPED) | FROM(PICKED) | FROM(THROTTLED) | FROM(ASLEEP),
	[TASK_THROTTLED] =
		FROM(WOKEN) | FROM(STOPPED) | FROM(PICKED) | FROM(WAITING) | FROM(ASLEEP),
	[TASK_PICKED] = FROM(WOKEN) | FROM(WAITING),
	[TASK_RUNNING] = FROM(PICKED) | FROM(ASLEEP),
	[TASK_STOPPED] = FROM(RUNNING),
};

/* A task stops just after it has been charged, so its lead must be within the bounds then. */
void env_check_transition(const struct task *t, enum task_state state)
{
	if (!(sources[state] & 1U << t->place.state))
		sim_fail("thread %u goes from state %d to %d", t->tid, t->place.state, state);
	if (state == TASK_STOPPED && !sim->model.interleaves && !t->spare.is_on)
		sim_assert(fair_lead(t) >= 0 && fair_lead(t) <= fair_lead_max(t));
}
