/* SPDX-License-Identifier: GPL-2.0-only */
/* While no task waits anywhere there is nothing to choose, and a CPU lets its turns run on. */
#pragma once

#include "bpf/hint.h"

/* For a holder that goes on. Returns its slice, which is at least the usual one. */
INLINE __u64 solo_begin(const struct task *t, struct cpu *c, __u64 slice_ns, __u64 now)
{
	__u64 solo_ns =
		turn_slice(now + turn_solo_ns(excess(now, t->state_since)), now, settings.tick_ns);

	/* Quotas, and both sides of the hint, need a look at every turn. */
	c->solo = solo_ns > slice_ns && !t->capped && !is_hinted(t) &&
		  settings.hint_role != HINT_READER && !any_crowded();
	return c->solo ? solo_ns : slice_ns;
}

/* A second task has come. It finds the CPU as if a usual turn had just begun. */
INLINE void solo_end(struct cpu *c, __u64 now)
{
	struct task_struct *p = c->solo ? bpf_task_from_pid((__s32)c->current.claim.tid) : NULL;
	__u64 end;

	if (!p)
		return;
	end = turn_end(0, now, settings.tick_ns);
	set_slice(p, turn_slice(end, now, settings.tick_ns));
	bpf_task_release(p);
	c->solo = false;
	c->picked_at = now;
	c->current.turn_end = greater(c->current.turn_end, end);
}
