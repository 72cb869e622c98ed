/* SPDX-License-Identifier: GPL-2.0-only */
/* When the affinity backend narrows a team's masks, and when it gives them back. */
#pragma once

#include "backend/affinity/team.h"

/* These count looks, so that a host that is looked at less often is not judged on less. */
#define LOOKS_TO_ENGAGE 2
#define LOOKS_TO_SETTLE 1
#define LOOKS_OF_PROBATION 5
#define LOOKS_CROWDED 3
#define LOOKS_TO_REGROUP 4
#define LOOKS_TO_RELAX 20

/* Bounds any harm that we cannot see. If the need is still there, the next look shows it. */
#define LEASE_NS (60 * SECOND)
#define FIRST_REST_NS (2 * SECOND)
#define MAX_FAILURES_COUNTED 4 /* each makes the rest four times as long */

/* What one look shows. */
struct signs {
	__u32 nr_busy;
	bool waits;	/* a busy member does */
	bool stacked;	/* see team_is_stacked() */
	bool regrouped; /* the busy threads are not those that the partition was made for */
	bool harmed;	/* see harm_was_done(); matters only if tenure_verdict_is_due() */
	enum plight plight;
};

enum move {
	MOVE_NONE,
	MOVE_NARROW,
	MOVE_RELEASE,
	MOVE_UNDO, /* release, and rest for longer each time */
};

/* It starts zeroed. */
struct tenure {
	bool holding;
	__u64 until_ns; /* the end of the lease, or else of the rest */
	__u32 nr_failures;
	__u32 age; /* looks since the masks changed */

	/* Looks in a row. */
	__u32 nr_waiting;
	__u32 nr_calm;
	__u32 nr_crowded;
	__u32 nr_regrouped;
};

INLINE bool tenure_is_resting(const struct tenure *tenure, __u64 now_ns)
{
	return !tenure->holding && now_ns < tenure->until_ns;
}

INLINE bool tenure_verdict_is_due(const struct tenure *tenure)
{
	return tenure->holding && tenure->age + 1 == LOOKS_OF_PROBATION;
}

INLINE enum move tenure_review(struct tenure *tenure, struct signs signs, __u64 now_ns)
{
	const bool verdict_is_due = tenure_verdict_is_due(tenure);

	if (++tenure->age <= LOOKS_TO_SETTLE)
		return MOVE_NONE;
	tenure->nr_crowded = signs.plight ? tenure->nr_crowded + 1 : 0;
	tenure->nr_regrouped = signs.regrouped ? tenure->nr_regrouped + 1 : 0;

	/* Later on, this means that the load has shifted, and not that the change was wrong. */
	if (signs.plight == PLIGHT_STRANDED || tenure->nr_crowded >= LOOKS_CROWDED)
		return tenure->age <= LOOKS_OF_PROBATION ? MOVE_UNDO : MOVE_RELEASE;
	if (verdict_is_due && signs.harmed)
		return MOVE_UNDO;
	if (verdict_is_due)
		tenure->nr_failures = excess(tenure->nr_failures, 1);
	if (now_ns >= tenure->until_ns || tenure->nr_calm >= LOOKS_TO_RELAX)
		return MOVE_RELEASE;
	if (tenure->nr_regrouped < LOOKS_TO_REGROUP)
		return MOVE_NONE;
	return signs.nr_busy > 1 ? MOVE_NARROW : MOVE_RELEASE;
}

/* Takes in a look. The caller reports what it then does with one of the calls below. */
INLINE enum move tenure_step(struct tenure *tenure, struct signs signs, __u64 now_ns)
{
	tenure->nr_waiting = signs.waits && signs.nr_busy > 1 ? tenure->nr_waiting + 1 : 0;
	tenure->nr_calm = signs.waits ? 0 : tenure->nr_calm + 1;
	if (tenure->holding)
		return tenure_review(tenure, signs, now_ns);
	if (tenure_is_resting(tenure, now_ns) || tenure->nr_waiting < LOOKS_TO_ENGAGE)
		return MOVE_NONE;
	return signs.stacked ? MOVE_NARROW : MOVE_NONE;
}

INLINE void tenure_narrowed(struct tenure *tenure, __u64 now_ns)
{
	if (!tenure->holding)
		tenure->until_ns = now_ns + LEASE_NS;
	tenure->holding = true;
	tenure->age = tenure->nr_crowded = tenure->nr_regrouped = 0;
}

INLINE void tenure_released(struct tenure *tenure, __u64 now_ns, __u64 rest_ns)
{
	tenure->holding = false;
	tenure->until_ns = now_ns + rest_ns;
}

/* Returns how long to rest. */
INLINE __u64 tenure_failed(struct tenure *tenure)
{
	const __u64 rest_ns = FIRST_REST_NS << 2 * tenure->nr_failures;

	tenure->nr_failures = lesser(tenure->nr_failures + 1, MAX_FAILURES_COUNTED);
	return rest_ns;
}
