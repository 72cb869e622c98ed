/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A relay: tasks that pass a message on and sleep. On two busy CPUs each message would stop a guest
 * and start it again. On one, the next task takes over where the last leaves off.
 */
#pragma once

#include "policy/contest.h"

/*
 * Whether a task queues behind a waker that says it is about to sleep. Many say so and then do not,
 * so only one that has itself just woken is believed. woken_at is when that one got its CPU.
 */
POLICY bool relay_goes_on(const struct claim *task, const struct claim *waker, __u64 woken_at,
			  __u32 nr_waiting, __u64 now)
{
	return now < woken_at + SHORT_TURN_NS && nr_waiting < QUEUE_WINDOW && !task->vm &&
	       !waker->vm && waker->weight >= task->weight &&
	       claims_part_at(task, waker) == MAX_DEPTH;
}
