/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The constants that shape the policy. Each says what chose it. A "sweep" is in docs/tuning.md, and
 * an "assumed" value has no measurement behind it. Quotas and boosts keep their own.
 */
#pragma once

#include "sched/prelude.h"

/* Time. */

/* The planner gives out CPUs for this long. Sweep. */
#define SLOT_NS (4 * MSEC)
/* The planner ends a run that others wait for, so a slice only paces the accounts. Assumed. */
#define SLICE_NS (4 * SLOT_NS)
/* vCPUs of one gang that share a CPU take turns of this length. See docs/tuning.md. */
#define TURN_NS MSEC
/* A longer turn may cost its task a wait of this long, which leaves two slots to the promise. */
#define TURN_WAIT_NS (6 * SLOT_NS)

/* Virtual time; see fair.h. These are run times, which a weight scales. */

/* A clock stands this far behind its marginal task, to tell content from greedy. Sweep. */
#define CREDIT_NS (4 * SLOT_NS)
/* A marginal task that is owed less than one part in this many of a CPU counts as owed that. */
#define SCALE_MAX_PACES 8
/* What a task runs beyond this, ahead of the marginal task, is forgiven. It exceeds all offsets. */
#define LEAD_MAX_NS (12 * SLOT_NS)
/* A task that a clock has passed while it waited is owed at most this much. Assumed. */
#define OWED_MAX_NS (2 * CREDIT_NS)
/* A CPU's clock stays this near to its domain's. It must be well above CREDIT_NS. */
#define DRIFT_MAX_NS (16 * SLOT_NS)
/* A gang lets narrower ones fill gaps by this much for each of its first vCPUs. Sweep. */
#define GAP_PENALTY_NS (3 * MSEC)
#define GAP_PENALTY_WIDTH 8
/* A vCPU that is this far behind a sibling no longer waits for it. It is at least CREDIT_NS. */
#define SPREAD_MAX_NS (4 * SLOT_NS)
/* A task that has waited for this long may be late; see pack.h. The promise is two slots more. */
#define LATE_AFTER_NS (6 * SLOT_NS)
/* It is late once its share of the wait comes to this much. A single slot would be all of that. */
#define LATE_OWED_NS (2 * SLOT_NS)
/* A VM that is less behind on its floor than this lets the tasks at the clock go first. Assumed. */
#define RESERVE_URGENT_NS (2 * SLOT_NS)
/* A CPU stays contended for so many slots after a task has waited for it. Assumed. */
#define CONTENDED_SLOTS 4

/* Weights; see weight.h. */

/* A task's load is measured this often. Sweep. */
#define WEIGH_EVERY_NS (32 * MSEC)
/* It is remembered for about this long. Assumed. */
#define LOAD_MEMORY_NS (96 * MSEC)
/* A task that runs for this long counts as busy at once, until it sleeps. Sweep. */
#define BUSY_AFTER_NS (2 * SLOT_NS)

/* Wake-ups; see urgency.h. */

/* A wake-up that is usually over within this is short, and is served for so long. Assumed. */
#define SHORT_NS (500 * USEC)
/* A light task's wake-up is served for this long, by when a plan has seen it. */
#define LIGHT_NS SLOT_NS
/* A device's interrupt begins a request, which the guest's IPIs pass on for this long. Assumed. */
#define REQUEST_NS (2 * MSEC)
/* A vCPU that computes does not tell us when it has dealt with an interrupt. Assumed. */
#define MOMENT_NS (250 * USEC)
/* A VM that is not light may interrupt gangs for one part in this many of the time. Assumed. */
#define CUT_IN_PART 16
#define CUT_IN_SAVED_NS (CUT_IN_PART * REQUEST_NS)
/* A task streams if more work keeps coming so soon that to wait for SHORT_NS gathers a batch. */
#define STREAM_GAP_NS (SHORT_NS / 2)
/* After a rest, it takes this many gaps at least to show that. Assumed. */
#define STREAM_GAPS 8

/* Moves. The prices are those of docs/lab.md, which has the measurement behind them. */

#define MOVE_CORE_NS (50 * USEC)
#define MOVE_CACHE_NS (150 * USEC)
#define MOVE_NODE_NS (300 * USEC)
/* Between plans, a CPU fetches a filler only if that is further behind by this much. Sweep. */
#define FETCH_MARGIN_NS (SLOT_NS / 2)

/* Searches. Each bound is the most that one wake-up, choice or plan looks at. */

#define MAX_CPUS_TRIED 4      /* by a task that finds no CPU idle */
#define MAX_OFFERS_READ 4     /* by a CPU that has a task to run */
#define MAX_TASKS_WALKED 16   /* by a CPU that chooses */
#define MAX_BOOST_DEPTH 64    /* of a queue, by a CPU that fetches a boosted vCPU */
#define MAX_DOMAINS_VISITED 8 /* for an idle CPU, or for a task to run on one */
#define SCAN_DEPTH 7	      /* of each run queue, by a choice or a plan */

/* Between domains; see balance.h. */

#define BALANCE_EVERY_SLOTS 4
/* A domain sends work to one that is ahead by this much. Sweep. */
#define BALANCE_MARGIN_NS (2 * SLOT_NS)
/* What balancing has sent away from its memory or its siblings stays for this long. Assumed. */
#define AWAY_NS SECOND
