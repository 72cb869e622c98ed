/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Follows a request into a guest: a device's interrupt, and the IPIs that come of it.
 *
 * Intel's IPI virtualisation hides the IPIs. The CPU only posts an interrupt for the receiver, and
 * wakes one that has halted from that vCPU's own last CPU. There, a posted interrupt that no probe
 * has told of stands for an IPI, from whichever sibling has the VM's latest request.
 */
#pragma once

#include "sched/place.h"

/* A vCPU that stops looks at this many waiting siblings. */
#define HAND_ON_LIMIT 32

/* With APICv or AVIC, an interrupt that KVM has accepted is told of again as it is posted. */
INLINE bool is_echo(struct cpu *c, __u32 receiver_id, bool is_posted)
{
	const bool echoes = is_posted && c->accepted == receiver_id + 1;

	c->accepted = is_posted ? 0 : receiver_id + 1;
	return echoes;
}

/*
 * @sender's thread has raised an interrupt for a vCPU of its own VM. One that has halted is about
 * to wake, and one that runs may be at the end of its slot; both see to themselves. One that has
 * been preempted needs a CPU.
 */
SUBPROG int sched_request(const struct task *sender NONNULL, __u32 receiver_id, __u64 now)
{
	const __u64 until =
		sender->facts.is_vcpu ? sender->urgency.request_until : now + REQUEST_NS;
	const struct vcpu *vcpu = now < until ? env_vcpu(sender->facts.vm, receiver_id) : NULL;
	struct task *t = vcpu ? env_task(vcpu->tid) : NULL;
	struct vm *vm;
	__u32 cpu;
	bool wins;

	if (!t || t->facts.vm != sender->facts.vm || !enabled(t, MECHANISM_IO) || !may_be_urgent(t))
		return 0;
	t->urgency.request_until = greater(t->urgency.request_until, until);
	t->urgency.interrupted_at = now;
	vm = settings.hides_ipis && !sender->facts.is_vcpu ? vm_of(t) : NULL;
	if (vm)
		vm->request_until = until;
	if (t->place.state == TASK_RUNNING)
		env_cpu(t->place.cpu)->polls_until = 0;
	if (t->place.state != TASK_WAITING || !classify_interrupted(t, now))
		return 0;
	if (t->urgency.woken)
		t->urgency.urgent_ns = REQUEST_NS;
	pace(t, now);
	cpu = select_busy(t, t->place.cpu, now);
	wins = preempts(t, cpu);
	/* Past its budget it may find only gangs. A sibling that spins can then still boost it. */
	if (t->urgency.class == PROMPT && !wins) {
		if (!t->urgency.woken)
			make_urgent(t, FILLER, 0);
		return 0;
	}
	env_cpu(cpu)->boosted = t->tid;
	if (!wins)
		return 0;
	if (cpu == sender->place.cpu || now < may_preempt_at(t, env_cpu(cpu), now))
		choose_again_by(cpu, greater(may_preempt_at(t, env_cpu(cpu), now), now + SOON_NS),
				now);
	else
		env_preempt(cpu);
	return 0;
}

/* For a vCPU that is off the CPUs, and has been since its state last changed. */
INLINE bool has_hidden_ipi(const struct task *t)
{
	return t->facts.is_vcpu && t->urgency.interrupted_at < t->place.state_since &&
	       env_has_posted_interrupt(t);
}

/* Where IPIs are hidden: finds out whether one has woken a task, and passes the request on. */
SUBPROG int request_note_wakeup(struct task *t NONNULL)
{
	const struct vm *vm;

	t->urgency.has_hidden_ipi = has_hidden_ipi(t);
	vm = t->urgency.has_hidden_ipi && enabled(t, MECHANISM_IPI) ? vm_of(t) : NULL;
	if (vm)
		t->urgency.request_until = greater(t->urgency.request_until, vm->request_until);
	return 0;
}

/* The lowest id from @from on, or MAX_VCPU_IDS. */
SUBPROG __u32 next_waiting_vcpu(__u64 key, __u32 from)
{
	const struct vm *vm = env_vm(key);
	__u32 index;

	if (!vm)
		return MAX_VCPU_IDS;
	for_range(index, from / 64, BITMAP_WORDS(vm->id_limit + 63)) {
		const __u64 word = vm->waiting[bounded(index, BITMAP_WORDS(MAX_VCPU_IDS))] &
				   (index == from / 64 ? ~0ULL << from % 64 : ~0ULL);

		if (word)
			return index * 64 + lowest_bit(word);
	}
	return MAX_VCPU_IDS;
}

SUBPROG bool awaits_hidden_ipi(__u64 vm, __u32 id)
{
	const struct vcpu *vcpu = env_vcpu(vm, id);
	const struct task *t = vcpu ? env_task(vcpu->tid) : NULL;

	return t && has_hidden_ipi(t);
}

/*
 * Where IPIs are hidden: a vCPU with a request has stopped, and has by now sent whatever IPIs come
 * of that. Nothing tells of those to preempted siblings, so this looks for them.
 */
INLINE void request_hand_on(const struct task *sender, __u64 now)
{
	const struct vm *vm = enabled(sender, MECHANISM_IPI) ? vm_of_vcpu(sender) : NULL;
	__u32 from = 0, n;

	for_range(n, 0, vm && vm->nr_waiting ? HAND_ON_LIMIT : 0) {
		const __u32 id = next_waiting_vcpu(sender->facts.vm, from);

		if (id == MAX_VCPU_IDS)
			break;
		if (awaits_hidden_ipi(sender->facts.vm, id))
			sched_request(sender, id, now);
		from = id + 1;
	}
}
