/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * kvmsched's policy: the events in a task's life. docs/design.md has the model.
 *
 * Tasks are ordered by weighted virtual time (vtime.h), with the cgroup tree flattened into their
 * weights (weight.h). While any of them waits, each domain cuts time into slots, and gives whole
 * VMs its CPUs for one slot at a time (plan.h). A CPU runs its owner's vCPU if there is one, and
 * otherwise a filler (pick.h). Short wake-ups cut in (place.h). All of it is charged alike.
 *
 * This compiles unchanged into BPF and into the tests' simulator. Each gives it an env.h.
 */
#pragma once

#include "sched/chores.h"
#include "sched/hint.h"
#include "sched/pick.h"
#include "sched/plan.h"
#include "sched/request.h"
#include "sched/speed.h"

/* The planner ends a run that others wait for, so a slice matters only if its timer is lost. */
#define SLICE_NS (4 * SLOT_NS)
#define SLICE_ENDLESS (~0ULL)
/* For a task that is out of quota, on its way to where it can stop. */
#define GRACE_NS MSEC
/* The vCPUs of a gang that is only partly on the CPUs take turns of this length. */
#define SKEW_NS (500 * USEC)

enum arrival {
	ARRIVES_WAKING = 1 << 0,
	ARRIVES_LAST = 1 << 1, /* its CPU chose to idle */
};

enum verdict {
	TO_QUEUE,    /* that of t->place.cpu, by key_of() */
	TO_THROTTLE, /* its domain's queue, by t->quota.throttled_until */
	TO_PREEMPT,  /* its CPU's task, at once */
};

INLINE void sched_init_cpu(__u32 cpu)
{
	unpublish(env_cpu(cpu));
	env_cpu(cpu)->offer = RANK_NOBODY;
	env_cpu(cpu)->vacant_since = 1;
}

/* Nothing is known of a new task, so it pays for a whole slot first. */
INLINE void sched_init_task(struct task *t, __u64 now)
{
	t->place.cpu = t->place.last_cpu = NO_CPU;
	t->place.destination = NO_DOMAIN;
	t->urgency.class = FILLER;
	t->fair.weight = NICE_0_WEIGHT << WEIGHT_SHIFT;
	t->fair.bursts_ns[0] = t->fair.bursts_ns[1] = SLOT_NS;
	t->place.state_since = t->place.last_ran_at = t->place.runnable_at = now;
}

/* The environment has changed t->facts.cpus. */
SUBPROG int sched_affinity_changed(struct task *t NONNULL)
{
	__u32 domain;

	t->place.domains = t->place.whole_domains = 0;
	for_range(domain, 0, LAYOUT.nr_domains) {
		__u64 allowed = 0, denied = 0;

		for (__u32 word = 0; word < nr_cpu_words() && word < CPU_WORDS; word++) {
			allowed |= extent_of(domain)->cpus.words[word] & t->facts.cpus.words[word];
			denied |= extent_of(domain)->cpus.words[word] & ~t->facts.cpus.words[word];
		}
		t->place.domains |= allowed ? bitmap_bit(domain) : 0;
		t->place.whole_domains |= denied ? 0 : bitmap_bit(domain);
	}
	t->place.destination = NO_DOMAIN;
	note_affinity(t);
	return 0;
}

/* What it takes to compete. A task that finds an idle CPU needs none of it. */
SUBPROG int contend(struct task *t NONNULL, __u64 now)
{
	const bool was_withdrawn = !t->load.weighed_at;

	if (t->fair.prepaid_ns)
		return 0;
	weigh(t, now);
	if (t->urgency.woken)
		place_sleeper(t);
	/* It was owed nothing meanwhile, so what it has missed says nothing of its activity. */
	if (was_withdrawn)
		t->load.forfeited = 0;
	prepay(t);
	if (t->facts.reserve)
		note_arrears(t, now);
	consult_plan(t);
	if (t->urgency.woken)
		classify_waker(t, now);
	return 0;
}

INLINE void wake(struct task *t, __u32 cpu, __u64 now)
{
	if (t->place.cpu == NO_CPU)
		migrate(t, cpu);
	if (t->urgency.woken)
		return;
	t->urgency.woken = true;
	t->place.runnable_at = now;
	t->place.slept_ns = excess(now, t->place.state_since);
	t->fair.awake_ns = 0;
	t->urgency.follows = false;
	pace(t, now);
	if (settings.hides_ipis)
		request_note_wakeup(t);
}

/* A guest gives no task to a vCPU that would wait, unless that is the waker's and so runs. */
INLINE __u32 claim_for_waker(const struct task *t, __u32 prev, __u32 waker_cpu, __u64 now)
{
	const __u32 cpu = claim_idle(t, prev, PROSPECT_CLEAR, now);

	if (settings.hint_role == HINT_READER && cpu == NO_CPU && may_run_on(t, waker_cpu) &&
	    claim(waker_cpu))
		return waker_cpu;
	return cpu;
}

INLINE void take_idle(struct task *t, __u32 cpu)
{
	struct cpu *c = env_cpu(cpu);

	if (c->contended)
		place_sleeper(t);
	if (t->place.cpu != cpu)
		migrate(t, cpu);
	if (!c->contended)
		t->fair.vtime = c->clock;
	publish(t, cpu);
	c->switching = true;
}

/* Returns an idle CPU, to which the task then goes straight, or else NO_CPU. */
SUBPROG __u32 sched_select_idle(struct task *t NONNULL, __u32 prev, __u32 waker_cpu, __u64 now)
{
	__u32 cpu;

	wake(t, prev, now);
	/* It was not idle, but waited for its sibling. */
	if (t->facts.is_vcpu &&
	    (env_cpu(waker_cpu)->gang == t->facts.vm || t->urgency.has_hidden_ipi))
		t->place.slept_ns = 0;
	if (must_throttle(t, now))
		return NO_CPU;
	cpu = claim_for_waker(t, prev, waker_cpu, now);
	if (cpu != NO_CPU)
		take_idle(t, cpu);
	return cpu;
}

/*
 * Returns the CPU on which the task is then enqueued. With @is_sync the waker has handed it work,
 * as through a socket. Within one cgroup it then waits behind the waker, and the work piles up.
 */
SUBPROG __u32 sched_select_busy(struct task *t NONNULL, __u32 prev, __u32 waker_cpu, bool is_sync,
				__u64 now)
{
	if (must_throttle(t, now))
		return prev;
	t->urgency.follows = is_sync && !t->facts.vm &&
			     env_cpu(waker_cpu)->group == t->facts.group + 1 &&
			     may_run_on(t, waker_cpu);
	if (t->urgency.follows)
		return waker_cpu;
	contend(t, now);
	if (prospect_of(prev, now) == PROSPECT_BLOCKED && may_run_on(t, waker_cpu))
		prev = waker_cpu;
	return select_busy(t, prev, now);
}

/*
 * Wakes an idle CPU to fetch a task that has to queue. In a guest that is one which would wait for
 * the host, and a short burst that is next in line on a clear vCPU is better off where it is.
 */
INLINE void offer_to_idle(const struct task *t, __u64 now)
{
	const bool is_next = settings.hint_role == HINT_READER && !env_nr_queued(t->place.cpu) &&
			     prospect_of(t->place.cpu, now) == PROSPECT_CLEAR;
	__u32 cpu = NO_CPU;

	if (env_cpu(t->place.cpu)->tid || is_taken(t->place.cpu, now) || clashes(t, t->place.cpu))
		cpu = claim_idle(t, t->place.cpu, is_next ? PROSPECT_CLEAR : PROSPECT_BLOCKED, now);
	if (cpu != NO_CPU)
		env_wake(cpu);
}

/* Returns whether it takes the CPU at once. */
INLINE bool enqueue_waker(struct task *t, __u64 now)
{
	const __u32 cpu = t->place.cpu;
	struct cpu *c = env_cpu(cpu);
	const bool wins = c->tid && !t->urgency.follows && preempts(t, cpu);

	if (!wins || now < may_preempt_at(t, c, now)) {
		if (wins)
			choose_again_by(cpu, may_preempt_at(t, c, now), now);
		offer_to_idle(t, now);
		return false;
	}
	if (c->switching) {
		env_preempt(cpu);
		return false;
	}
	c->switching = true;
	c->deadline = 0;
	t->urgency.charges_cut_in = class_of(c->rank) == PLANNED;
	publish(t, cpu);
	return true;
}

/* A task is runnable, and on @cpu's run queue as far as the kernel is concerned. */
SUBPROG enum verdict sched_enqueue(struct task *t NONNULL, __u32 cpu, __u32 arrival, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	if (arrival & ARRIVES_WAKING)
		wake(t, cpu, now);
	if (c->tid == t->tid)
		unpublish(c); /* A real-time task got there first. */
	/* It loses its place at the head, so the sweep must find it again. */
	if (t->urgency.class == OVERDUE)
		make_urgent(t, FILLER, 0);
	migrate(t, cpu);
	if (t->quota.stops || must_throttle(t, now)) {
		t->quota.stops = false;
		t->fair.lag = lag_of(t);
		t->quota.throttled_until = throttled_until(t, now);
		clear_core_for(t, cpu, t->quota.throttled_until);
		set_state(t, TASK_THROTTLED, now);
		hint_tell(t, now);
		env_exchange(&env_domain(t->place.domain)->throttled_at, now);
		timer_ensure(t->place.domain, now);
		return TO_THROTTLE;
	}
	/* The kernel selects no CPU for a pinned task. */
	if (arrival & ARRIVES_WAKING && !c->tid && !env_nr_queued(cpu) && !clashes(t, cpu) &&
	    claim(cpu)) {
		take_idle(t, cpu);
		return TO_PREEMPT;
	}
	contend(t, now);
	set_state(t, TASK_WAITING, now);
	hint_tell(t, now);
	if (arrival & ARRIVES_WAKING) {
		if (enqueue_waker(t, now))
			return TO_PREEMPT;
	} else if (!c->is_brief) { /* Or what preempted it is done before it could have moved. */
		requeue(t, now);
	}
	if (arrival & ARRIVES_LAST && t->place.cpu == cpu)
		env_wake(cpu);
	announce(t, now);
	return TO_QUEUE;
}

/* Charges a task for what it has run. @exec_ns is the kernel's count of that. */
SUBPROG int settle(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	const __u64 ran_ns = excess(exec_ns, t->fair.exec_mark);
	struct cpu *c = env_cpu(t->place.cpu);

	t->fair.exec_mark = exec_ns;
	t->fair.awake_ns += ran_ns;
	t->load.runnable_ns += ran_ns;
	t->bill.unbilled.run_ns += ran_ns;
	t->bill.unbilled_ipis += t->facts.is_vcpu ? c->nr_ipis : 0;
	c->nr_ipis = 0;
	t->quota.runtime_ns =
		t->facts.capped && !t->facts.exempt ? t->quota.runtime_ns - (__s64)ran_ns : 0;
	c->busy_ns += ran_ns;
	c->started_at = now;
	charge(t, ran_ns + (LAYOUT.has_smt && t->facts.whole_cores ? take_vacancy(t->place.cpu, now)
								   : 0));
	if (c->reserved_for)
		charge_reserve(t->place.cpu, now);
	forgive_floor(t);
	t->floor.arrears_ns = 0;
	if (t->urgency.charges_cut_in)
		charge_cut_in(t, ran_ns, now);
	t->urgency.urgent_ns = excess(t->urgency.urgent_ns, ran_ns);
	if (t->urgency.urgent_ns < OVERDUE_RUN_NS / 4) {
		make_urgent(t, FILLER, 0);
		t->urgency.charges_cut_in = false;
	}
	bill_if_due(t);
	return 0;
}

/* Whether nothing would come of a tick. The kernel still sends one a second, from another CPU. */
INLINE bool needs_no_tick(const struct task *t)
{
	return LAYOUT.has_nohz_full && place_of(t->place.cpu)->nohz_full && !t->facts.capped &&
	       !is_hinted(t) && settings.hint_role != HINT_READER && !env_nr_queued(t->place.cpu);
}

/* Returns the slice. Those end only at a tick, so what must be exact has an alarm. */
SUBPROG __u64 run(struct task *t NONNULL, __u64 now)
{
	const bool is_resealed = seal_has_changed(t);
	struct cpu *c = env_cpu(t->place.cpu);
	__u64 exact_ns = SLICE_NS;

	t->quota.must_stop = lacks_runtime(t) && !quota_draw(t, now);
	if (t->facts.capped && !t->facts.exempt)
		exact_ns = t->quota.must_stop ? GRACE_NS : (__u64)t->quota.runtime_ns;
	if (t->urgency.class != FILLER &&
	    (class_of(rank_of(t, c->owner)) != PLANNED || c->waiting_vms & scatter_bit(t)))
		exact_ns = lesser(exact_ns, t->urgency.urgent_ns);
	if (t->fair.penalty && c->owner != t->facts.vm && env_domain(t->place.domain)->waiting)
		exact_ns = lesser(exact_ns, SKEW_NS);
	if (exact_ns < SLICE_NS)
		choose_again_by(t->place.cpu, now + exact_ns, now);
	/* On its way off the CPU, the kernel may stop and start it once more. */
	t->facts.stoppable &= t->quota.must_stop;
	t->urgency.yielded = t->urgency.woken = false;
	publish(t, t->place.cpu);
	if (is_resealed)
		tell_siblings(t->place.cpu);
	hint_tell(t, now);
	if (c->reserved_for != (t->facts.reserve ? t->facts.vm : 0)) {
		c->reserved_since = now;
		c->reserved_for = t->facts.reserve ? t->facts.vm : 0;
	}
	c->tickless &= needs_no_tick(t);
	if (c->tickless)
		env_set_speed(t->place.cpu, ONE);
	if (c->tickless)
		return SLICE_ENDLESS;
	if (is_hinted(t) || settings.hint_role == HINT_READER || env_host()->sets_speed)
		return lesser(turn_of(t), SLOT_NS) - 1;
	return turn_of(t) < SLOT_NS ? turn_of(t) - 1 : SLICE_NS;
}

/*
 * An emigrant leaves when it is next queued. One that is owed all of its CPU, or has it by a floor,
 * might never be. So it gives way to any task, though not to an idle CPU.
 */
INLINE bool overstays(const struct task *t)
{
	return emigrates(t) && t->urgency.class == FILLER &&
	       (is_starved(lag_of(t), t->fair.weight) || t->facts.reserve);
}

/* Returns the rank with which a CPU's task defends it. */
SUBPROG __s64 defend(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	const struct cpu *c = env_cpu(t->place.cpu);

	settle(t, exec_ns, now);
	t->quota.stops = must_throttle(t, now);
	/* The kernel stops and starts the tick only at a switch. */
	if (t->quota.stops || c->evicted == t->tid || (c->tickless && !needs_no_tick(t)))
		return RANK_NOBODY;
	if (!c->contended)
		return has_better_cpu(t, now) || (needs_no_tick(t) && !c->tickless)
			       ? RANK_NOBODY
			       : rank_of(t, c->owner);
	contend(t, now);
	if (!classify_interrupted(t, now) &&
	    (c->forward || (!env_nr_queued(t->place.cpu) && has_better_cpu(t, now))))
		return RANK_NOBODY;
	if (overstays(t))
		return RANK_BACKGROUND;
	/* Its own slot may have ended meanwhile. */
	t->urgency.charges_cut_in |= interrupts_gang(t, c);
	return rank_of(t, c->owner);
}

/* A CPU chooses. @t is its task, if still runnable. Returns a slice if that is to go on, or 0. */
SUBPROG __u64 sched_dispatch(__u32 cpu, struct task *t, __u64 exec_ns, __u64 now)
{
	const struct domain *d = env_domain(domain_of(cpu));
	struct cpu *c = env_cpu(cpu);
	const __s64 rank = t ? defend(t, exec_ns, now) : RANK_NOBODY;
	const bool displaces_gang = class_of(rank) == PLANNED;
	bool replaced = false;

	c->deadline = 0;
	if (rank == RANK_NOBODY) {
		c->polling = false;
		unpublish(c);
	}
	if (d->timer_at || d->unthrottles || env_host()->has_waiting || env_nr_queued(cpu)) {
		do_chores(domain_of(cpu), now);
		replaced = pick_next(cpu, c->polling ? RANK_NOBODY : rank, now) && !c->polling;
	}
	if (has_seals() && t && rank == RANK_NOBODY && !replaced)
		clear_core_for(t, cpu, t->quota.stops ? now + SLOT_NS : 0);
	/* The kernel tells of no CPU that was woken in vain. */
	if (!t && !replaced && env_is_idling(cpu))
		mark_idle(cpu);
	c->displaces_gang = replaced && displaces_gang;
	c->switching = replaced;
	c->polling = false;
	if (env_host()->sets_speed)
		speed_update(cpu, !replaced && rank == RANK_NOBODY, now);
	return t && !replaced && rank != RANK_NOBODY ? run(t, now) : 0;
}

/* A tick for a task with an endless slice. Returns whether that has to end. */
INLINE bool sched_tick(struct task *t, __u64 exec_ns, __u64 now)
{
	settle(t, exec_ns, now);
	return !needs_no_tick(t) || seal_has_changed(t) || has_better_cpu(t, now);
}

/* For two threads of a core whose tasks clash. The one that we have picked last has won already. */
INLINE bool sched_goes_before(const struct task *a, const struct task *b)
{
	if (a->place.state != b->place.state &&
	    (a->place.state == TASK_WAITING || b->place.state == TASK_WAITING))
		return a->place.state == TASK_WAITING;
	return rank_of(a, env_cpu(a->place.cpu)->owner) < rank_of(b, env_cpu(b->place.cpu)->owner);
}

INLINE void sched_update_idle(__u32 cpu, bool idle)
{
	if (idle)
		mark_idle(cpu);
	else
		claim(cpu);
}

/* A vCPU that starts where it last ran, and displaces no gang, writes nothing here. */
INLINE void count_start(struct task *t, struct cpu *c)
{
	if (interrupts_gang(t, c))
		c->decisions.cut_ins++;
	if (t->place.last_cpu == t->place.cpu)
		return;
	if (t->facts.is_vcpu && t->place.last_cpu != NO_CPU)
		c->decisions.moves[bounded(distance_between(t->place.last_cpu, t->place.cpu),
					   NR_DISTANCES)]++;
	t->place.last_cpu = t->place.cpu;
}

SUBPROG __u64 sched_running(struct task *t NONNULL, __u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	__u64 slice_ns;

	if (t->place.cpu != cpu)
		migrate(t, cpu);
	claim(cpu);
	set_state(t, TASK_RUNNING, now);
	count_start(t, c);
	t->fair.turn_end = turn_of(t) > SLOT_NS && !t->facts.capped ? now + turn_of(t) : 0;
	t->urgency.charges_cut_in |=
		c->displaces_gang || interrupts_gang(t, c) ||
		(t->urgency.class == CUTS_IN && class_of(clash_of(t, cpu)) == PLANNED);
	c->started_at = c->switched_at = now;
	c->vcpu_id = t->facts.vcpu_id;
	c->nr_ipis = c->polls_until = 0;
	c->switching = c->displaces_gang = false;
	c->tickless = true;
	slice_ns = run(t, now);
	if (LAYOUT.has_smt) {
		c->evicted = 0;
		c->vacant_ns += c->vacant_since ? excess(now, c->vacant_since) : 0;
		c->vacant_since = 0;
		if (t->facts.whole_cores)
			take_vacancy(cpu, now);
		if (has_seals())
			tell_siblings(cpu);
	}
	return slice_ns;
}

SUBPROG int sched_stopping(struct task *t NONNULL, __u64 exec_ns, __u64 now)
{
	struct cpu *c = env_cpu(t->place.cpu);

	settle(t, exec_ns, now);
	t->place.last_ran_at = t->place.runnable_at = c->vacant_since = now;
	c->reserved_for = 0;
	t->urgency.yielded = false;
	if (c->tid == t->tid)
		unpublish(c);
	return 0;
}

/* After sched_stopping(). It is a call of its own, as kernels before 7.0 allow only eight frames.
 */
INLINE void sched_stopped(const struct task *t, __u64 now)
{
	if (settings.hides_ipis && now < t->urgency.request_until)
		request_hand_on(t, now);
}

/* A task is no longer runnable, or is taken off its queue for a change of its properties. */
SUBPROG int sched_quiescent(struct task *t NONNULL, bool sleeps, __u64 now)
{
	set_state(t, TASK_ASLEEP, now);
	t->quota.stops = false;
	if (!sleeps)
		return 0;
	t->fair.bursts_ns[1] = t->fair.bursts_ns[0];
	t->fair.bursts_ns[0] = lesser(t->fair.awake_ns, TERMS_MAX_TURN_NS);
	t->fair.lag = lag_of(t);
	t->facts.stoppable = t->urgency.charges_cut_in = false;
	make_urgent(t, FILLER, 0);
	weight_sleep(t);
	hint_tell(t, now);
	return 0;
}
