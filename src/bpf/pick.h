/* SPDX-License-Identifier: GPL-2.0-only */
/* A CPU's choice among the task that it has been running and those in its queue. */
#pragma once

#include "bpf/turn.h"

INLINE void pick_reset(struct pick *pick, __u32 nr_waiting)
{
	pick->best.claim.tid = 0;
	pick->need = NEED_NONE;
	pick->nr_waiting = nr_waiting;
	pick->nr_seen = 0;
	pick->head_tid = 0;
}

SUBPROG int pick_consider(struct pick *pick __arg_nonnull, struct task *t __arg_nonnull,
			  bool can_relieve, __u64 now)
{
	enum need need = need_of(&t->self, pick->nr_waiting, can_relieve, now);

	if (!pick->nr_seen++)
		pick->head_tid = t->self.claim.tid;
	cosched_look(t, now);
	if (!pick->best.claim.tid || beats(&t->self, &pick->best, 0, now))
		pick->best = t->self;
	if (need > pick->need ||
	    (need && need == pick->need && t->self.waiting_since < pick->neediest.waiting_since)) {
		pick->need = need;
		pick->neediest = t->self;
	}
	return 0;
}

/*
 * Returns the parked tasks whose time has come to the run queue. Another CPU may do so for one that
 * is taken. It parks nothing and leaves unpark_at alone: with two writers, a task could be left
 * with no time set. So stranded tasks go even if their bucket has closed again.
 */
SUBPROG int unpark(__u32 cpu, bool stranded, __u64 now)
{
	struct cpu *c = cpu_of(cpu);

	if (!c)
		return 0;
	if (!stranded)
		c->unpark_at = 0;
	for_each_queued(p, parked_queue(cpu)) {
		struct task *t = task_of(p);
		__u64 until;

		if (!t)
			continue;
		if (p->scx.dsq_vtime > now) {
			if (!stranded)
				unpark_by(c, p->scx.dsq_vtime);
			break;
		}
		task_refresh(p, t, now);
		until = stranded ? 0 : parks_until(t, now);
		if (until) {
			park(t, cpu, until, now);
		} else {
			task_set_state(t, TASK_WAITING, now);
			t->self.waiting_since = now;
			set_crowded(cpu, true);
		}
		scx_bpf_dsq_move_set_vtime(QUEUE_CURSOR, until ?: queue_key(t, cpu, now));
		scx_bpf_dsq_move_vtime(QUEUE_CURSOR, p, until ? parked_queue(cpu) : run_queue(cpu),
				       0);
	}
	return 0;
}

/* Lets the head of a CPU's own queue challenge pick->best, and parks the tasks that must be. */
SUBPROG int pick_from_own(__u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);
	bool whole_queue;

	if (!c)
		return 0;
	whole_queue = c->has_boosted;
	c->has_boosted = false;
	for_each_queued(p, run_queue(cpu)) {
		struct task *t = task_in_queue(p);
		__u64 until;

		if (!t)
			continue;
		until = parks_until(t, now);
		if (until) {
			park(t, cpu, until, now);
			scx_bpf_dsq_move_set_vtime(QUEUE_CURSOR, until);
			scx_bpf_dsq_move_vtime(QUEUE_CURSOR, p, parked_queue(cpu), 0);
			continue;
		}
		if (c->pick.nr_seen < QUEUE_WINDOW)
			c->edge_key = p->scx.dsq_vtime;
		if (c->pick.nr_seen < QUEUE_WINDOW || now < t->self.prompt_until)
			pick_consider(&c->pick, t, relief_is_available(c->relief_spent_until, now),
				      now);
		if (c->pick.nr_seen >= (whole_queue ? c->pick.nr_waiting : QUEUE_WINDOW))
			break;
	}
	return 0;
}

/* Moves a task from a CPU's queue to run on this one. It may have gone meanwhile. */
SUBPROG bool fetch(__u32 cpu, __u32 from, __u32 tid, enum grant grant)
{
	struct cpu *c = cpu_of(cpu);
	/* Behind a vCPU that polls, it must stay until that has noticed it. */
	__u64 flags = c && c->polling ? 0 : ENQ_OR_HAND_BACK;

	for_each_queued(p, run_queue(from)) {
		struct task *t;

		if (p->pid != tid)
			continue;
		t = task_of(p);
		if (!t || (from != cpu && !may_move_to(p, cpu)))
			return false;
		t->grant = grant;
		if (scx_bpf_dsq_move(QUEUE_CURSOR, p, DSQ_LOCAL, flags)) {
			/* Now, so that a sibling which it displaces knows to leave. */
			seat_take(t, cpu);
			return true;
		}
		t->grant = GRANT_TURN;
		break;
	}
	/* A failed move drops our lock, so a task may have been queued here unseen. */
	reconsider(cpu);
	return false;
}

/* Fetches the task that this CPU was asked to. If it loses here, it only changes queues. */
SUBPROG bool accept_invitation(__u32 cpu, __u64 now)
{
	struct cpu *c = cpu_of(cpu);
	struct invitation invitation;
	enum grant grant = GRANT_PASSAGE;
	struct task_struct *p;
	struct task *t;

	if (!c)
		return false;
	invitation = c->invitation;
	c->invitation.tid = 0;
	p = bpf_task_from_pid((__s32)invitation.tid);
	if (!p)
		return false;
	t = task_of(p);
	if (t && !parks_until(t, now) &&
	    (!c->pick.best.claim.tid || beats(&t->self, &c->pick.best, 0, now)))
		grant = GRANT_TURN;
	bpf_task_release(p);
	return fetch(cpu, bounded(invitation.from, MAX_CPUS), invitation.tid, grant);
}
