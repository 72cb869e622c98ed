/* SPDX-License-Identifier: GPL-2.0-only */
/* A task on its CPU: what it is charged, for how long it may go on, and how it defends that. */
#pragma once

#include "sched/fold.h"
#include "sched/hint.h"
#include "sched/pick.h"
#include "sched/spare.h"
#include "sched/speed.h"

#define SLICE_ENDLESS (~0ULL)

/* Charges a task for what it has run. @exec_ns is the kernel's count of that. */
SUBPROG int run_settle(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	const __u64 ran_ns = fair_take_run(t, exec_ns);
	const __u32 cpu = t->place.cpu;
	struct cpu *c = env_cpu(cpu);
	const bool pays_for_core = LAYOUT.has_smt && t->facts.whole_cores;

	show_charge(c, now);
	bill_run(t, ran_ns, c->own.nr_ipis);
	c->own.nr_ipis = 0;
	c->own.busy_ns += ran_ns;
	c->own.cut_in_ns += t->urgency.class == CUTS_IN ? ran_ns : 0;
	quota_charge(t, ran_ns);
	fair_charge(t, ran_ns + (pays_for_core ? cores_take_vacancy(cpu, now) : 0), now);
	urgency_charge(t, ran_ns, now);
	spare_charge_baseline(t, ran_ns, now);
	if (c->asked.reserved_for)
		reserve_charge(cpu, now);
	return 0;
}

/* Whether nothing would come of a tick. The kernel still sends one a second, from another CPU. */
INLINE bool run_needs_no_tick(const struct task *t)
{
	return LAYOUT.has_nohz_full && place_of(t->place.cpu)->nohz_full && !t->facts.capped &&
	       t->facts.vm_class != CLASS_SPARE && !hint_is_written_for(t) &&
	       settings.hint_role != HINT_READER && !env_nr_queued(t->place.cpu);
}

/* Slices end only at a tick, so what must be exact has an alarm. Returns the time until that. */
INLINE __u64 run_exact_ns(struct task *t, const struct cpu *c, __u64 now)
{
	const bool is_owner = c->orders.owner && c->orders.owner == gang_of(t);
	__u64 exact_ns = quota_grant_ns(t, now);

	if (fold_is_on(t, c))
		exact_ns = lesser(exact_ns, TURN_NS);
	if (t->urgency.class != FILLER && (!is_owner || c->asked.waiting_vms & scatter_bit(t)))
		exact_ns = lesser(exact_ns, t->urgency.left_ns);
	return exact_ns;
}

/* A task has got its CPU, or keeps it. Returns the slice. */
SUBPROG __u64 run_go_on(struct task *t NONNULL, __u64 now)
{
	const bool is_resealed = cores_seal_has_changed(t);
	const __u32 cpu = t->place.cpu;
	struct cpu *c = env_cpu(cpu);
	const __u64 exact_ns = run_exact_ns(t, c, now);

	if (exact_ns < SLICE_NS)
		timer_choose_by(cpu, now + exact_ns, now);
	fair_set_yielded(t, false);
	pick_note_running(c, t);
	show_task(t, cpu, now);
	if (is_resealed)
		cores_tell_siblings(cpu);
	hint_tell(t, now);
	reserve_note_running(c, t, now);
	if (show_keep_tickless(c, run_needs_no_tick(t))) {
		env_set_speed(cpu, ONE);
		return SLICE_ENDLESS;
	}
	if (hint_is_written_for(t) || settings.hint_role == HINT_READER || env_host()->sets_speed)
		return lesser(fair_turn_ns(t), SLOT_NS) - 1;
	return fair_turn_ns(t) < SLOT_NS ? fair_turn_ns(t) - 1 : SLICE_NS;
}

/* Returns the rank with which a CPU's task defends it, or RANK_NOBODY if it has to go. */
SUBPROG __s64 run_defend(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);
	__u64 moment_ns;

	run_settle(t, exec_ns, now);
	/* The kernel stops and starts the tick only at a switch. */
	if (quota_check(t, now) || spare_applies(t, now) || c->asked.evicted == t->tid ||
	    c->shown.is_tickless !=
		    (run_needs_no_tick(t) && (c->shown.is_tickless || !is_contended(t->place.cpu))))
		return RANK_NOBODY;
	moment_ns = is_contended(t->place.cpu) ? urgency_moment_ns(t, now) : 0;
	if (moment_ns)
		urgency_set(t, urgency_within_budget(t, now), moment_ns);
	else if (c->orders.leaver == t->tid || place_is_leaving(t, now) ||
		 (env_host()->has_idle && !env_nr_queued(t->place.cpu) &&
		  idle_has_better_cpu(t, now)))
		return RANK_NOBODY;
	if (fold_is_on(t, c) && urgency_class(t) >= PROMPT)
		fold_end_turn(t, now);
	/* Its own slot may have ended meanwhile. */
	urgency_note_interruption(t, urgency_interrupts_gang(t, c));
	return pick_rank(c, t, now);
}

/* Before the task counts as running. One that starts where it last ran writes nothing here. */
INLINE void run_count_start(struct task *t, struct cpu *c)
{
	const bool interrupts = urgency_interrupts_gang(t, c);

	c->own.decisions.cut_ins += interrupts;
	urgency_note_interruption(
		t, interrupts || (t->urgency.class == CUTS_IN &&
				  rank_class(cores_clash_rank(t, t->place.cpu)) == PLANNED));
	if (t->facts.is_vcpu && t->place.last_cpu != t->place.cpu && t->place.last_cpu != NO_CPU)
		c->own.decisions.moves[bounded(distance_between(t->place.last_cpu, t->place.cpu),
					       NR_DISTANCES)]++;
}
