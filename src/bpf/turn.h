/* SPDX-License-Identifier: GPL-2.0-only */
/* The beginning and the end of a task's time on a CPU. */
#pragma once

#include "bpf/cosched.h"
#include "bpf/identity.h"

/* Charges what the task has run, and stops its meters. */
SUBPROG int turn_settle(struct task *t __arg_nonnull, __u32 cpu, __u64 exec_ns, __u64 now)
{
	__u64 ran_ns = excess(exec_ns, t->exec_mark);
	struct cpu *c = cpu_of(cpu);

	if (!c)
		return 0;
	if (t->metered)
		meters_switch(t, cpu, false, (__s64)(ran_ns - excess(now, c->settled_at)), now);
	c->settled_at = now;
	if (!ran_ns)
		return 0;
	t->exec_mark = exec_ns;
	t->self.claim.usage = usage_add(t->self.claim.usage, ran_ns, now);
	t->unbilled.run_ns += ran_ns;
	if (settings.sets_speed)
		c->busy_ns += ran_ns;
	if (t->grant == GRANT_RELIEF)
		c->relief_spent_until = relief_spend(c->relief_spent_until, ran_ns, now);
	if (bill_is_due(t))
		bill(t, now);
	return 0;
}

/* Goes on with the task's turn, or starts one if that has ended. Returns the kernel's slice. */
SUBPROG __u64 turn_run(struct task *t __arg_nonnull, __u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (!c)
		return TURN_NS;
	if (t->grant == GRANT_PASSAGE) {
		t->self.turn_end = now;
		reconsider(cpu);
	} else if (now >= t->self.turn_end) {
		t->self.out_of_turn = t->grant != GRANT_TURN;
		t->self.turn_end = cosched_join(t, now);
		if (t->grant == GRANT_STARVED ||
		    (t->boosted && now < t->self.prompt_until && !t->self.window.end)) {
			t->self.turn_end = now + SHORT_TURN_NS;
			t->self.prompt_until = lesser(t->self.prompt_until, t->self.turn_end);
			alarm_by(cpu, t->self.turn_end, now);
		}
		t->boosted = false;
	}
	c->woken_at = t->self.just_woken ? now : 0;
	t->self.yielded = false;
	t->self.just_woken = false;
	c->current = t->self;
	c->settled_at = now;
	cosched_answer(c, cpu);
	if (t->capped)
		meters_switch(t, cpu, true, 0, now);
	return turn_slice(turn_part_end(t->self.turn_end, now, settings.tick_ns), now,
			  settings.tick_ns);
}

INLINE void turn_leave(struct task *t, __u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (c) {
		t->cut_short = c->current.just_woken;
		c->current.claim.tid = 0;
		c->solo = false;
	}
	if (t->grant != GRANT_PASSAGE) {
		t->self.prompt_until = 0;
		t->self.waiting_since = now;
		t->off_cpu_since = now;
		t->last_ran_at = now;
	}
	t->self.turn_end = 0;
	t->self.out_of_turn = false;
	t->self.yielded = false;
	t->grant = GRANT_TURN;
}
