/* SPDX-License-Identifier: GPL-2.0-only */
/* Gets a waiting vCPU onto a CPU for a sibling that cannot go on without it. */
#pragma once

#include "bpf/kvm.h"
#include "bpf/queue.h"

/*
 * The target runs on its own CPU if the VM's share allows: the two then overlap, and stay apart.
 * Otherwise it runs in the donor's place, on time that the VM already has.
 */
SUBPROG bool boost_place(struct task *donor __arg_nonnull, struct task *target __arg_nonnull,
			 bool may_move, __u64 now)
{
	__u32 cpu = target->seat;
	struct cpu *c = cpu_of(cpu);

	if (!c || target->state != TASK_WAITING)
		return false;
	if (may_move || cpu == donor->seat)
		donor->self.prompt_until = 0;
	target->self.prompt_until = now + PROMPT_NS;
	target->boosted = true;
	if (cpu == donor->seat || beats_current(&target->self, c, now)) {
		c->has_boosted = true;
		reconsider(cpu);
		return true;
	}
	if (may_move) {
		invite(target, cpu, donor->seat);
		return true;
	}
	target->self.prompt_until = 0;
	return false;
}

INLINE bool boost(struct task *donor, struct task_struct *p, enum boost_reason reason,
		  bool donor_waits, __u64 now)
{
	bool may_move = donor_waits && may_move_to(p, bounded(donor->seat, MAX_CPUS));
	struct task *target = task_of(p);
	struct vm *vm = vm_of(donor);
	struct vcpu *vcpu;

	if (!target || !vm || !claims_share_vm(&donor->self.claim, &target->self.claim) ||
	    !boost_place(donor, target, may_move, now))
		return false;
	count(&vm->counters.boosts[bounded(reason, NR_BOOST_REASONS)], 1);
	vcpu = vcpu_of(target->self.claim.vm, target->vcpu_id);
	if (vcpu)
		count(&vcpu->boosts, 1);
	return true;
}

/* ops.yield with a target, which only KVM asks for. */
INLINE bool boost_on_yield(struct task *donor, struct task_struct *to, __u64 now)
{
	struct task *target = task_of(to);
	bool boosted;

	if (!target || !enabled(donor, MECHANISM_BOOST))
		return false;
	/* The probe has just made a better choice than KVM can, or found that there is none. */
	if (donor->spins_are_probed && kvm_in_spin_loop((struct kvm_vcpu *)donor->kvm_vcpu))
		return false;
	if (now < donor->backoff.until || now < target->self.prompt_until)
		return false;
	boosted = boost(donor, to, BOOST_YIELD, true, now);
	backoff_after(&donor->backoff, boosted, now);
	return boosted;
}
