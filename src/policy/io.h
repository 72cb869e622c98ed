/* SPDX-License-Identifier: GPL-2.0-only */
/* Prompt service for the threads that carry a VM's I/O. */
#pragma once

#include "policy/contest.h"

/*
 * A vhost worker, a thread of the VMM or a vCPU that wakes is favoured if it is mostly idle. One
 * that saturates a CPU is not: it would preempt its like at every packet.
 */
POLICY __u64 io_prompt_until(const struct claim *claim, __u64 now)
{
	return claim->vm && usage_is_light(claim->usage, now) ? now + PROMPT_NS : 0;
}

/*
 * A busy worker does not interrupt its own VM. The vCPU that feeds it would stop at each packet,
 * and no batch could form. One that this holds back soon counts as idle again.
 */
POLICY bool io_worker_waits(const struct claim *worker, const struct contender *holder, __u64 now)
{
	return claims_share_vm(worker, &holder->claim) && now < holder->turn_end &&
	       usage_value(worker->usage, now) >= usage_worth(USAGE_MEMORY_NS / 8, now);
}
