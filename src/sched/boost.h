/* SPDX-License-Identifier: GPL-2.0-only */
/* For gangs that the plan cannot keep together: a spinner's time goes to whom it waits for. */
#pragma once

#include "sched/siblings.h"
#include "sched/wake.h"

/* A sender that still spins after this long is waiting for something else. */
#define IPI_EXPIRY_NS (50 * MSEC)
/*
 * A spin is a run of pause-loop exits. They come further apart as KVM widens its window, so the
 * spin counts as over once several have failed to come.
 */
#define SPIN_OVER_MIN_NS (100 * USEC)
#define SPIN_OVER_GAPS 3
#define SPIN_GAP_MAX_NS (2 * MSEC)
/* The shortest pause gives a boosted vCPU time to get on its CPU. */
#define BACKOFF_MIN_NS (50 * USEC)
#define BACKOFF_MAX_NS (2 * MSEC)

/*
 * A preempted vCPU answers an IPI as soon as it runs, and a guest yields to one by hypercall for
 * that. A longer turn holds up the sender, which falls behind its siblings until their gang is
 * never whole.
 */
#define ANSWER_NS (URGENCY_SLACK_NS + SOON_NS)

/* After the reasons that are counted, in order of evidence. */
#define BOOST_ANY NR_BOOST_REASONS
#define BOOST_AGAIN (BOOST_ANY + 1)
#define BOOST_NOBODY (BOOST_ANY + 2)

enum boost_result {
	BOOST_FAILED,
	BOOST_BESIDE,  /* the target runs on another CPU */
	BOOST_INSTEAD, /* of the donor, whose CPU the caller must make choose again */
};

/* The best that a spin has found among the waiting siblings. */
struct suspect {
	__u64 since; /* it has waited */
	__u32 tid;
	__u32 reason;
	__u32 nr_waiting;
	bool in_user_mode; /* the spinner. Whom it waits for may then be anywhere. */
};

INLINE bool boost_ipi_is_unanswered(const struct vcpu *vcpu, __u64 last_ran_at, __u64 now)
{
	return vcpu->ipi_sent_at > last_ran_at && excess(now, vcpu->ipi_sent_at) < IPI_EXPIRY_NS;
}

INLINE bool boost_ipi_came_from(const struct vcpu *vcpu, __u32 sender)
{
	for (__u32 shift = 0; shift < 64; shift += 16) {
		if (((vcpu->ipi_senders >> shift) & 0xffff) == sender + 1)
			return true;
	}
	return false;
}

INLINE bool boost_is_under_way(const struct task *t, __u64 now)
{
	return urgency_is_asked(t) && now < t->asked.urgent_at + BACKOFF_MIN_NS;
}

INLINE void boost_back_off(struct task *t, bool fruitful, __u64 now)
{
	t->spin.backoff_ns = greater(fruitful ? 0 : lesser(2 * t->spin.backoff_ns, BACKOFF_MAX_NS),
				     BACKOFF_MIN_NS);
	t->spin.backoff_until = now + t->spin.backoff_ns;
}

/* A vCPU that gives up its CPU in a spin is still in it, however long the switch takes. */
INLINE void boost_stay_in_spin(struct task *donor, __u64 now)
{
	donor->spin.over_at = greater(donor->spin.over_at, now + MSEC);
}

INLINE void boost_give_way(struct task *donor)
{
	fair_set_yielded(donor, true);
	urgency_end(donor);
}

/* A vCPU that is ahead of its share passes only the donor, unless its VM has that CPU anyway. */
INLINE bool boost_is_due(const struct task *target, const struct task *donor, __u64 now)
{
	return fair_is_eligible(target) ||
	       rank_is_owner(target, env_cpu(donor->place.cpu)->orders.owner, now);
}

/* Has @cpu look at a waiting vCPU when it next chooses, which is then prompt for @ns. */
INLINE void boost_propose(struct task *target, __u32 cpu, __u64 ns, __u64 now)
{
	if (ns && urgency_class(target) >= PROMPT)
		urgency_ask(target, PROMPT, ns, now);
	env_cpu(cpu)->asked.boosted = target->tid;
}

/*
 * Whether a boosted vCPU may take its own CPU. It takes that from a marginal filler, and from a
 * sibling unless it @may_replace the donor instead.
 */
INLINE bool boost_may_run_beside(const struct task *target, bool may_replace, __u64 now)
{
	const __u32 cpu = target->place.cpu;
	const struct cpu *there = env_cpu(cpu);
	const __s64 rival = rank_of_running(cpu, now);

	if (!there->shown.tid || rank_class(rival) < PLANNED || cores_clash(target, cpu))
		return false;
	if (there->shown.vm == target->facts.vm)
		return !may_replace;
	return rank_class(rival) == FILLER &&
	       (there->orders.owner == target->facts.vm || there->shown.is_background ||
		rank_is_greedy_at(rival, cpu, fair_level(cpu)));
}

/*
 * The target runs on its own CPU if it may: the two then overlap, and stay apart. Otherwise it runs
 * in the place of a donor in its domain that @waits for it. No boost interrupts another gang.
 */
SUBPROG enum boost_result boost(struct task *donor NONNULL, struct task *target NONNULL,
				__u32 reason, bool waits, __u64 now)
{
	const bool only_answers =
		(reason == BOOST_IPI || reason == BOOST_YIELD) && !target->place.has_woken;
	const __u64 ns = only_answers ? ANSWER_NS : SHORT_NS;
	struct vm *vm = vm_of(donor);
	struct vcpu *vcpu;
	bool may_replace, is_beside;

	if (!vm || target->facts.vm != donor->facts.vm || target->place.state != TASK_WAITING ||
	    target->spare.is_on || donor->spare.is_on || boost_is_under_way(target, now))
		return BOOST_FAILED;
	may_replace = waits && target->place.domain == donor->place.domain &&
		      may_run_on(target, donor->place.cpu);
	is_beside = target->place.cpu != donor->place.cpu && boost_is_due(target, donor, now) &&
		    boost_may_run_beside(target, may_replace, now);
	if (is_beside) {
		boost_propose(target, target->place.cpu, ns, now);
		env_preempt(target->place.cpu);
	} else if (may_replace) {
		boost_propose(target, donor->place.cpu, boost_is_due(target, donor, now) ? ns : 0,
			      now);
		boost_give_way(donor);
		boost_stay_in_spin(donor, now);
	} else {
		return BOOST_FAILED;
	}
	bill_add(&vm->counters.boosts[reason < BOOST_ANY ? bounded(reason, NR_BOOST_REASONS)
							 : BOOST_YIELD],
		 1);
	vcpu = env_vcpu(target->facts.vm, target->facts.vcpu_id);
	if (vcpu)
		bill_add(&vcpu->boosts, 1);
	return is_beside ? BOOST_BESIDE : BOOST_INSTEAD;
}

/*
 * A sibling that was itself spinning holds nothing, but the barrier may have opened since. Only a
 * turn can tell. It gets that here, unless it will get one as soon where it waits.
 */
INLINE bool boost_is_worth_a_turn(const struct task *t, __u32 cpu, __u64 now)
{
	const struct cpu *there = env_cpu(t->place.cpu);

	if (t->place.cpu == cpu)
		return true;
	if (there->shown.vm != t->facts.vm)
		return !show_is_brief(there, now);
	return env_nr_queued(t->place.cpu) > env_nr_queued(cpu) + 1;
}

/* Among equal suspects, the longest waiter goes first, so that all take turns. */
SUBPROG int boost_weigh(struct suspect *best NONNULL, const struct task *spinner NONNULL,
			struct vm *vm NONNULL, __u32 id, __u64 now)
{
	const struct task *t = siblings_if_waiting(vm, spinner->facts.vm, id);
	const struct vcpu *vcpu = t ? env_vcpu(spinner->facts.vm, id) : NULL;
	struct evidence evidence;
	__u32 reason;

	best->nr_waiting += t != NULL;
	if (!t || !vcpu || boost_is_under_way(t, now))
		return 0;
	evidence = env_evidence(t);
	evidence.interrupt_pending &= enabled(spinner, MECHANISM_IPI);
	/* One that was sent while it ran may have come just too late to be taken. */
	if ((evidence.interrupt_pending && spinner->spin.last_receiver == id + 1) ||
	    (boost_ipi_came_from(vcpu, spinner->facts.vcpu_id) &&
	     boost_ipi_is_unanswered(vcpu, evidence.interrupt_pending ? 0 : t->place.last_ran_at,
				     now)))
		reason = BOOST_IPI;
	else if (t->place.domain != spinner->place.domain)
		reason = BOOST_NOBODY;
	else if (t->place.last_ran_at < t->spin.over_at)
		reason = boost_is_worth_a_turn(t, spinner->place.cpu, now) ? BOOST_AGAIN
									   : BOOST_NOBODY;
	else if (evidence.interrupt_pending)
		reason = BOOST_INTERRUPT;
	else
		reason = evidence.in_kernel   ? BOOST_KERNEL
			 : best->in_user_mode ? BOOST_ANY
					      : BOOST_NOBODY;
	if (reason < best->reason || (reason == best->reason && t->place.since < best->since)) {
		best->since = t->place.since;
		best->tid = t->tid;
		best->reason = reason;
	}
	return 0;
}

/* Weighs the next sibling that may be waiting. Returns false once the search has gone round. */
SUBPROG bool boost_scan(struct suspect *best NONNULL, struct task *spinner NONNULL,
			struct vm *vm NONNULL, __u32 start, __u64 now)
{
	const __u32 from = spinner->spin.scan_cursor;
	__u32 id = siblings_next(vm, from);

	if (from < start && id >= start)
		return false;
	if (id == MAX_VCPU_IDS) {
		spinner->spin.scan_cursor = 0;
		return start;
	}
	spinner->spin.scan_cursor = id + 1;
	boost_weigh(best, spinner, vm, id, now);
	return id + 1 != start;
}

/* Each search goes on from where the last has ended, so that equal suspects take turns. */
INLINE void boost_search(struct suspect *best, struct task *spinner, struct vm *vm, __u64 now)
{
	const __u32 start =
		spinner->spin.scan_cursor < vm->id_limit ? spinner->spin.scan_cursor : 0;
	__u32 n;

	spinner->spin.scan_cursor = start;
	if (spinner->spin.last_receiver)
		boost_weigh(best, spinner, vm, spinner->spin.last_receiver - 1, now);
	for_range(n, 0, MAX_SIBLINGS_SEEN) {
		if (best->reason == BOOST_IPI)
			return;
		if (!boost_scan(best, spinner, vm, start, now)) {
			spinner->spin.scan_cursor = start + 1;
			return;
		}
	}
}

/* A pause-loop exit. Returns whether the spinner's CPU must choose again. */
INLINE bool sched_spin(struct task *spinner, bool in_user_mode, __u64 now)
{
	const __u64 gap_ns = excess(now, spinner->spin.at);
	struct suspect best = { .reason = BOOST_NOBODY, .in_user_mode = in_user_mode };
	enum boost_result result = BOOST_FAILED;
	struct task *target;
	struct vm *vm;

	spinner->spin.at = now;
	spinner->spin.over_at =
		greater(spinner->spin.over_at,
			now + greater(gap_ns < SPIN_GAP_MAX_NS ? SPIN_OVER_GAPS * gap_ns : 0,
				      SPIN_OVER_MIN_NS));
	bill_spin(spinner);
	if (!env_host()->has_waiting || !enabled(spinner, MECHANISM_BOOST) ||
	    now < spinner->spin.backoff_until)
		return false;
	vm = vm_of(spinner);
	if (!vm)
		return false;
	boost_search(&best, spinner, vm, now);
	if (!best.nr_waiting)
		return false;
	target = best.reason == BOOST_NOBODY ? NULL : env_task(best.tid);
	if (target)
		result = boost(spinner, target, best.reason, true, now);
	/* The sibling cannot come, and a filler that spins for it only adds to its VM's bill. */
	if (target && !result && env_cpu(spinner->place.cpu)->orders.owner != spinner->facts.vm &&
	    env_nr_queued(spinner->place.cpu)) {
		boost_give_way(spinner);
		boost_stay_in_spin(spinner, now);
	}
	if (result && best.reason == BOOST_IPI)
		spinner->spin.last_receiver = 0;
	boost_back_off(spinner, result, now);
	bill_add(&vm->counters.misses, !result);
	return spinner->fair.has_yielded;
}

/*
 * An IPI. A preempted receiver need not wait for the sender to spin, which takes time and may never
 * show. It does not get the sender's CPU for that, and one that the IPI wakes is placed as a waker.
 */
INLINE void sched_ipi(struct task *sender, __u32 receiver_id)
{
	struct vm *vm = vm_of(sender);
	struct task *receiver = vm ? siblings_if_waiting(vm, sender->facts.vm, receiver_id) : NULL;
	struct vcpu *vcpu = receiver ? env_vcpu(sender->facts.vm, receiver_id) : NULL;
	bool is_first;
	__u64 now;

	sender->spin.last_receiver = env_cpu(sender->place.cpu)->own.ipi_to = receiver_id + 1;
	/* A receiver that runs answers by itself. */
	if (!vcpu || !receiver)
		return;
	now = env_now();
	is_first = !boost_ipi_is_unanswered(vcpu, receiver->place.last_ran_at, now);
	if (is_first)
		vcpu->ipi_senders = 0;
	if (!boost_ipi_came_from(vcpu, sender->facts.vcpu_id))
		vcpu->ipi_senders = vcpu->ipi_senders << 16 | (sender->facts.vcpu_id + 1);
	vcpu->ipi_sent_at = now;
	if (is_first && enabled(sender, MECHANISM_BOOST) && !receiver->place.has_woken)
		boost(sender, receiver, BOOST_IPI, false, now);
}

/* yield_to(), which only KVM calls. After a spin, the probe has made a better choice than KVM can.
 */
INLINE enum boost_result sched_yield_to(struct task *donor, struct task *target, bool in_spin,
					__u64 now)
{
	enum boost_result result;

	if (!enabled(donor, MECHANISM_BOOST) || now < donor->spin.backoff_until ||
	    (in_spin && excess(now, donor->spin.at) < SPIN_GAP_MAX_NS))
		return BOOST_FAILED;
	result = boost(donor, target, in_spin ? BOOST_ANY : BOOST_YIELD, true, now);
	boost_back_off(donor, result, now);
	return result;
}

/*
 * A vCPU is about to poll while tasks wait. KVM stops that for a task that waits on
 * this CPU, so fetch one that waits on another. Returns whether the CPU must choose again.
 */
INLINE bool sched_halt(__u32 cpu, __u64 poll_ns, __u64 now)
{
	const struct domain *d = env_domain(domain_of(cpu));
	struct cpu *c = env_cpu(cpu);

	show_polling(c, now + poll_ns);
	idle_set_yielding(cpu, true);
	if (!c->shown.tid || !d->is_busy || !(d->wanted & index_bit(cpu)) ||
	    (c->orders.owner && c->orders.owner == c->shown.vm) ||
	    now < c->own.poll_checked_at + SHORT_NS || env_nr_queued(cpu))
		return false;
	c->own.poll_checked_at = now;
	c->own.is_polling = true;
	return true;
}
