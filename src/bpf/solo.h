/* SPDX-License-Identifier: GPL-2.0-only */
/* While no task waits anywhere there is nothing to choose, and a CPU lets its turns run on. */
#pragma once

#include "bpf/hint.h"

/* For a holder that goes on. Returns its slice, which is at least the usual one. */
INLINE __u64 solo_begin(const struct task *t, struct cpu *c, __u64 slice_ns, __u64 now)
{
	__u64 solo_ns =
		turn_slice(now + turn_solo_ns(excess(now, t->state_since)), now, settings.tick_ns);

	/* Quotas and both sides of the hint need a look each turn; a poll may have pulled work. */
	c->solo = solo_ns > slice_ns && !t->capped && !is_hinted(t) && !c->polling &&
		  settings.hint_role != HINT_READER && !any_crowded();
	return c->solo ? solo_ns : slice_ns;
}

/* A second task has come. It waits for no more than a usual turn. */
INLINE void solo_end(struct cpu *c, __u32 cpu, __u64 now)
{
	struct task_struct *p;
	__u64 end;

	if (!c->solo)
		return;
	end = turn_end(0, now, settings.tick_ns);
	c->solo = false;
	c->picked_at = now;
	c->current.turn_end = greater(c->current.turn_end, end);
	p = bpf_task_from_pid((__s32)c->current.claim.tid);
	if (!p) { /* exec() has changed its id. */
		reconsider(cpu);
		return;
	}
	/* Never longer: a slice of zero may be another CPU's request. */
	set_slice(p, lesser(p->scx.slice, turn_slice(end, now, settings.tick_ns)));
	bpf_task_release(p);
}
