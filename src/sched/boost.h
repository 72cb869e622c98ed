/* SPDX-License-Identifier: GPL-2.0-only */
/* For gangs that the plan cannot keep together: a spinner's time goes to whom it waits for. */
#pragma once

#include "sched/account.h"
#include "sched/place.h"

/* A spin looks at this many waiting siblings, and the next goes on from there. */
#define SCAN_LIMIT 32
/* A sender that still spins after this long is waiting for something else. */
#define IPI_EXPIRY_NS (50 * MSEC)
/*
 * A spin is a run of pause-loop exits. They come further apart as KVM widens its window, so the
 * spin counts as over once several have failed to come.
 */
#define SPIN_OVER_MIN_NS (100 * USEC)
#define SPIN_GAP_MAX_NS (2 * MSEC)
/* The shortest pause gives a boosted vCPU time to get on its CPU. */
#define BACKOFF_MIN_NS (50 * USEC)
#define BACKOFF_MAX_NS (2 * MSEC)

/* After the reasons that are counted, in order of evidence. */
#define BOOST_ANY NR_BOOST_REASONS
#define BOOST_NOBODY (BOOST_ANY + 1)

enum boost_result {
	BOOST_FAILED,
	BOOST_BESIDE,  /* the target runs on another CPU */
	BOOST_INSTEAD, /* of the donor, whose CPU the caller must make choose again */
};

INLINE bool ipi_is_unanswered(const struct vcpu *vcpu, __u64 last_ran_at, __u64 now)
{
	return vcpu->ipi_sent_at > last_ran_at && excess(now, vcpu->ipi_sent_at) < IPI_EXPIRY_NS;
}

INLINE bool ipi_came_from(const struct vcpu *vcpu, __u32 sender)
{
	for (__u32 shift = 0; shift < 64; shift += 16) {
		if (((vcpu->ipi_senders >> shift) & 0xffff) == sender + 1)
			return true;
	}
	return false;
}

INLINE void back_off(struct task *t, bool fruitful, __u64 now)
{
	t->spin.backoff_ns = greater(fruitful ? 0 : lesser(2 * t->spin.backoff_ns, BACKOFF_MAX_NS),
				     BACKOFF_MIN_NS);
	t->spin.backoff_until = now + t->spin.backoff_ns;
}

/* A vCPU that gives up its CPU in a spin is still in it, however long the switch takes. */
INLINE void give_way(struct task *donor, __u64 now)
{
	donor->urgency.yielded = true;
	donor->spin.spin_over_at = greater(donor->spin.spin_over_at, now + MSEC);
}

/*
 * The target runs on its own CPU if that has only a filler: the two then overlap, and stay apart.
 * Otherwise it runs in the place of a donor that @waits for it. No boost interrupts another gang,
 * and none goes to a vCPU that is ahead of its share, unless its VM has the donor's CPU anyway.
 */
SUBPROG enum boost_result boost(struct task *donor NONNULL, struct task *target NONNULL,
				__u32 reason, bool waits, __u64 now)
{
	struct cpu *here = env_cpu(donor->place.cpu), *there = env_cpu(target->place.cpu);
	struct vm *vm = vm_of(donor);
	enum boost_result result = BOOST_INSTEAD;
	struct vcpu *vcpu;

	if (!vm || target->facts.vm != donor->facts.vm || target->place.state != TASK_WAITING ||
	    target->urgency.class != FILLER ||
	    !(is_eligible(target) || here->owner == donor->facts.vm))
		return BOOST_FAILED;
	make_urgent(target, PROMPT, SHORT_NS);
	if (target->place.cpu != donor->place.cpu && there->tid &&
	    (preempts(target, target->place.cpu) ||
	     (there->gang == target->facts.vm && rank_of(target, there->owner) < there->rank))) {
		there->boosted = target->tid;
		env_preempt(target->place.cpu);
		result = BOOST_BESIDE;
	} else if (waits && may_run_on(target, donor->place.cpu)) {
		here->boosted = target->tid;
		give_way(donor, now);
	} else {
		make_urgent(target, FILLER, 0);
		return BOOST_FAILED;
	}
	count(&vm->counters.boosts[reason < BOOST_ANY ? bounded(reason, NR_BOOST_REASONS)
						      : BOOST_YIELD],
	      1);
	vcpu = env_vcpu(target->facts.vm, target->facts.vcpu_id);
	if (vcpu)
		count(&vcpu->boosts, 1);
	return result;
}

struct suspect {
	__u32 tid;
	__u32 reason;
	__u32 covered;
	bool in_user_mode; /* the spinner. Whom it waits for may then be anywhere. */
};

/*
 * A spinner is in the kernel too, and its timer will fire sooner or later, but it holds nothing
 * that others need. Only an IPI that it has to answer makes it worth running.
 */
SUBPROG int suspect_weigh(struct suspect *best NONNULL, const struct task *spinner NONNULL,
			  __u32 id, __u64 now)
{
	const struct vcpu *vcpu = env_vcpu(spinner->facts.vm, id);
	const struct task *t = vcpu ? env_task(vcpu->tid) : NULL;
	struct evidence evidence;
	__u32 reason;

	if (!t || t->place.state != TASK_WAITING || t->urgency.class != FILLER)
		return 0;
	evidence = env_evidence(t);
	evidence.interrupt_pending &= enabled(spinner, MECHANISM_IPI);
	/* One that was sent while it ran may have come just too late to be taken. */
	if ((evidence.interrupt_pending && spinner->spin.last_receiver == id + 1) ||
	    (ipi_came_from(vcpu, spinner->facts.vcpu_id) &&
	     ipi_is_unanswered(vcpu, evidence.interrupt_pending ? 0 : t->place.last_ran_at, now)))
		reason = BOOST_IPI;
	else if (t->place.last_ran_at < t->spin.spin_over_at)
		reason = BOOST_NOBODY;
	else if (evidence.interrupt_pending)
		reason = BOOST_INTERRUPT;
	else
		reason = evidence.in_kernel   ? BOOST_KERNEL
			 : best->in_user_mode ? BOOST_ANY
					      : BOOST_NOBODY;
	if (reason < best->reason) {
		best->tid = t->tid;
		best->reason = reason;
	}
	return 0;
}

/* Weighs the next waiting sibling in this word, or moves to the next word. */
SUBPROG int scan_step(struct suspect *best NONNULL, struct task *spinner NONNULL,
		      const struct vm *vm NONNULL, __u64 now)
{
	const __u32 from = spinner->spin.scan_cursor < vm->id_limit ? spinner->spin.scan_cursor : 0;
	const __u64 word = vm->waiting[bounded(from / 64, BITMAP_WORDS(MAX_VCPU_IDS))] >> from % 64;
	const __u32 stride =
		word ? lowest_bit(word) + 1 : lesser(64 - from % 64, vm->id_limit - from);

	spinner->spin.scan_cursor = from + stride;
	best->covered += stride;
	return word ? suspect_weigh(best, spinner, from + stride - 1, now) : 0;
}

/* A pause-loop exit. Returns whether the spinner's CPU must choose again. */
INLINE bool sched_spin(struct task *spinner, bool in_user_mode, __u64 now)
{
	const __u64 gap_ns = excess(now, spinner->spin.spin_at);
	const __u32 cursor = spinner->spin.scan_cursor;
	struct suspect best = { .reason = BOOST_NOBODY, .in_user_mode = in_user_mode };
	enum boost_result result = BOOST_FAILED;
	struct vm *vm = vm_of(spinner);
	struct task *target;

	spinner->spin.spin_at = now;
	spinner->spin.spin_over_at =
		greater(spinner->spin.spin_over_at,
			now + greater(gap_ns < SPIN_GAP_MAX_NS ? 3 * gap_ns : 0, SPIN_OVER_MIN_NS));
	spinner->bill.unbilled_spins++;
	if (!vm || !vm->nr_waiting || !enabled(spinner, MECHANISM_BOOST) ||
	    now < spinner->spin.backoff_until)
		return false;

	if (spinner->spin.last_receiver)
		suspect_weigh(&best, spinner, spinner->spin.last_receiver - 1, now);
	for (int i = 0; i < SCAN_LIMIT && best.reason != BOOST_IPI && best.covered < vm->id_limit;
	     i++)
		scan_step(&best, spinner, vm, now);
	/* After a full circle, start one further on: equal suspects then take turns. */
	if (best.covered >= vm->id_limit)
		spinner->spin.scan_cursor = cursor + 1 < vm->id_limit ? cursor + 1 : 0;
	target = best.reason == BOOST_NOBODY ? NULL : env_task(best.tid);
	if (target)
		result = boost(spinner, target, best.reason, true, now);
	/* The sibling cannot come, and a filler that spins for it only adds to its VM's bill. */
	if (target && !result && env_cpu(spinner->place.cpu)->owner != spinner->facts.vm &&
	    env_nr_queued(spinner->place.cpu))
		give_way(spinner, now);
	if (result && best.reason == BOOST_IPI)
		spinner->spin.last_receiver = 0;
	back_off(spinner, result, now);
	count(&vm->counters.misses, !result);
	return spinner->urgency.yielded;
}

/*
 * An IPI. A preempted receiver need not wait for the sender to spin, which takes time and may never
 * show. It does not get the sender's CPU for that, and one that the IPI wakes is placed as a waker.
 */
INLINE void sched_ipi(struct task *sender, __u32 receiver_id)
{
	const struct vm *vm = vm_of(sender);
	struct task *receiver;
	struct vcpu *vcpu;
	bool first;
	__u64 now;

	sender->spin.last_receiver = receiver_id + 1;
	/* A receiver that runs answers by itself. */
	if (!vm || !(vm->waiting[bounded(receiver_id / 64, BITMAP_WORDS(MAX_VCPU_IDS))] &
		     bitmap_bit(receiver_id)))
		return;
	vcpu = env_vcpu(sender->facts.vm, receiver_id);
	receiver = vcpu ? env_task(vcpu->tid) : NULL;
	if (!vcpu || !receiver)
		return;
	now = env_now();
	first = !ipi_is_unanswered(vcpu, receiver->place.last_ran_at, now);
	if (first)
		vcpu->ipi_senders = 0;
	if (!ipi_came_from(vcpu, sender->facts.vcpu_id))
		vcpu->ipi_senders = vcpu->ipi_senders << 16 | (sender->facts.vcpu_id + 1);
	vcpu->ipi_sent_at = now;
	if (first && enabled(sender, MECHANISM_BOOST) && !receiver->urgency.woken)
		boost(sender, receiver, BOOST_IPI, false, now);
}

/* yield_to(), which only KVM calls. After a spin, the probe has made a better choice than KVM can.
 */
INLINE enum boost_result sched_yield_to(struct task *donor, struct task *target, bool in_spin,
					__u64 now)
{
	enum boost_result result;

	if (!enabled(donor, MECHANISM_BOOST) || now < donor->spin.backoff_until ||
	    (in_spin && excess(now, donor->spin.spin_at) < SPIN_GAP_MAX_NS))
		return BOOST_FAILED;
	result = boost(donor, target, BOOST_YIELD, true, now);
	back_off(donor, result, now);
	return result;
}

/*
 * A vCPU is about to poll while tasks wait. KVM stops that for a task that waits on
 * this CPU, so fetch one that waits on another. Returns whether the CPU must choose again.
 */
INLINE bool sched_halt(__u32 cpu, __u64 poll_ns, __u64 now)
{
	struct cpu *c = env_cpu(cpu);

	c->polls_until = now + poll_ns;
	/* Where the waiting tasks are pinned elsewhere, each look is in vain. */
	if (!c->tid || !env_domain(domain_of(cpu))->nr_busy_slots ||
	    (c->owner && c->owner == c->gang) || now < c->poll_checked_at + SHORT_NS ||
	    env_nr_queued(cpu))
		return false;
	c->poll_checked_at = now;
	c->polling = true;
	return true;
}
