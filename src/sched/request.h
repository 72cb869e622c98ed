/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows a request into a guest: a device's interrupt, and the IPIs that come of it.
 *
 * Intel's IPI virtualisation hides the IPIs. The CPU only posts an interrupt for the receiver, and
 * wakes one that has halted from that vCPU's own last CPU. There, a posted interrupt that no probe
 * has told of stands for an IPI, from whichever sibling has the VM's latest request.
 */
#pragma once

#include "sched/siblings.h"
#include "sched/wake.h"

/* With APICv or AVIC, an interrupt that KVM has accepted is told of again as it is posted. */
INLINE bool request_is_echo(struct cpu *c, __u32 receiver_id, bool is_posted)
{
	const bool echoes = is_posted && c->own.accepted == receiver_id + 1;

	c->own.accepted = is_posted ? 0 : receiver_id + 1;
	return echoes;
}

/* Finds a CPU for a vCPU that has been preempted, and now has a request. */
INLINE void request_hurry(struct task *t, __u32 sender_cpu, __u64 moment_ns, __u64 now)
{
	const enum rank_class class = urgency_within_budget(t, now);
	__u64 preempts_at;
	__u32 cpu;
	bool wins;

	urgency_ask(t, class, t->place.has_woken ? REQUEST_NS : moment_ns, now);
	urgency_pace(t, now);
	cpu = wake_find_cpu(t, t->place.cpu, now);
	wins = wake_preempts(t, cpu, now);
	/* Past its budget it may find only gangs. A sibling that spins can then still boost it. */
	if (class == PROMPT && !wins) {
		if (!t->place.has_woken)
			urgency_ask(t, FILLER, 0, now);
		return;
	}
	env_cpu(cpu)->asked.boosted = t->tid;
	preempts_at = urgency_may_preempt_at(t, env_cpu(cpu), now);
	if (wins && (cpu == sender_cpu || now < preempts_at))
		timer_choose_by(cpu, greater(preempts_at, now + SOON_NS), now);
	else if (wins)
		env_preempt(cpu);
}

/*
 * @sender's thread has raised an interrupt for a vCPU of its own VM. One that has halted is about
 * to wake, and one that runs may be at the end of its slot; both see to themselves. One that has
 * been preempted needs a CPU.
 */
SUBPROG int sched_request(const struct task *sender NONNULL, __u32 receiver_id, __u64 now)
{
	const __u64 until = sender->facts.is_vcpu ? sender->asked.request_until : now + REQUEST_NS;
	struct task *t = now < until ? siblings_task(sender->facts.vm, receiver_id) : NULL;
	__u64 moment_ns;
	struct vm *vm;

	if (!t || t->facts.vm != sender->facts.vm || !enabled(t, MECHANISM_IO) ||
	    !urgency_is_possible(t))
		return 0;
	t->asked.request_until = greater(t->asked.request_until, until);
	t->asked.interrupted_at = now;
	vm = settings.hides_ipis && !sender->facts.is_vcpu ? vm_of(t) : NULL;
	if (vm)
		vm->request_until = until;
	if (t->place.state == TASK_RUNNING)
		show_polling(env_cpu(t->place.cpu),
			     lesser(env_cpu(t->place.cpu)->shown.polls_until, now));
	moment_ns = t->place.state == TASK_WAITING ? urgency_moment_ns(t, now) : 0;
	if (moment_ns && !urgency_follows(t))
		request_hurry(t, sender->place.cpu, moment_ns, now);
	return 0;
}

/* For a vCPU that is off the CPUs, and has been since its state last changed. */
INLINE bool request_has_hidden_ipi(const struct task *t)
{
	return t->facts.is_vcpu && enabled(t, MECHANISM_IPI) &&
	       t->asked.interrupted_at < t->place.since && env_has_posted_interrupt(t);
}

/* Where IPIs are hidden: returns whether one has woken a task, which then gets its VM's request. */
SUBPROG bool request_note_wakeup(struct task *t NONNULL)
{
	const struct vm *vm = request_has_hidden_ipi(t) ? vm_of(t) : NULL;

	if (vm)
		t->asked.request_until = greater(t->asked.request_until, vm->request_until);
	return vm;
}

/* For a task that wakes. Its timer rings where it last ran, so there only a probe can tell. */
INLINE bool request_comes_from_sibling(struct task *t)
{
	const __u32 cpu = env_this_cpu();
	struct cpu *waker = env_cpu(cpu);
	const bool has_ipi = waker->own.ipi_to == t->facts.vcpu_id + 1;

	waker->own.ipi_to = 0;
	return (settings.hides_ipis && request_note_wakeup(t)) ||
	       (t->facts.is_vcpu && waker->shown.vm == t->facts.vm &&
		(has_ipi || cpu != t->place.last_cpu));
}

SUBPROG bool request_awaits_hidden_ipi(struct vm *vm NONNULL, __u64 key, __u32 id)
{
	const struct task *t = siblings_if_waiting(vm, key, id);

	return t && request_has_hidden_ipi(t);
}

/*
 * Where IPIs are hidden: a vCPU with a request has stopped, and has by now sent whatever IPIs come
 * of that. Nothing tells of those to preempted siblings, so this looks for them.
 */
INLINE void request_hand_on(const struct task *sender, __u64 now)
{
	struct vm *vm = vm_of_vcpu(sender);
	__u32 from = 0, n;

	if (!vm)
		return;
	for_range(n, 0, MAX_SIBLINGS_SEEN) {
		const __u32 id = siblings_next(vm, from);

		if (id == MAX_VCPU_IDS)
			break;
		if (request_awaits_hidden_ipi(vm, sender->facts.vm, id))
			sched_request(sender, id, now);
		from = id + 1;
	}
}
