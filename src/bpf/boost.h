/* SPDX-License-Identifier: GPL-2.0-only */
/* Gets a waiting vCPU onto a CPU for a sibling that cannot go on without it. */
#pragma once

#include "bpf/kvm.h"
#include "bpf/queue.h"

enum boost_result {
	BOOST_FAILED,
	BOOST_BESIDE,  /* the target runs on another CPU */
	BOOST_INSTEAD, /* of the donor, whose CPU the caller must make choose again */
};

/*
 * The target runs on its own CPU if the VM's share allows: the two then overlap, and stay apart.
 * Otherwise it runs in the donor's place, on time that the VM already has.
 */
SUBPROG enum boost_result boost_place(struct task *donor __arg_nonnull,
				      struct task *target __arg_nonnull, bool may_move, __u64 now)
{
	__u32 home = target->seat;
	struct cpu *there = cpu_of(home), *here = cpu_of(donor->seat);

	if (!there || !here || target->state != TASK_WAITING)
		return BOOST_FAILED;
	target->self.prompt_until = now + PROMPT_NS;
	target->boosted = true;
	if (home == donor->seat) {
		here->has_boosted = true;
	} else if (beats_current(&target->self, there, now)) {
		there->has_boosted = true;
		reconsider(home);
		return BOOST_BESIDE;
	} else if (may_move) {
		here->invitation = (struct invitation){ target->self.claim.tid, home };
	} else {
		target->self.prompt_until = 0;
		return BOOST_FAILED;
	}
	donor->self.prompt_until = 0;
	spin_hand_over(&donor->spin, now);
	return BOOST_INSTEAD;
}

/* Only a donor that waits for the target gives up its own CPU. */
INLINE enum boost_result boost(struct task *donor, struct task_struct *p, enum boost_reason reason,
			       bool donor_waits, __u64 now)
{
	bool may_move = donor_waits && may_move_to(p, bounded(donor->seat, MAX_CPUS));
	struct task *target = task_of(p);
	struct vm *vm = vm_of(donor);
	enum boost_result result;
	struct vcpu *vcpu;

	if (!target || !vm || !claims_share_vm(&donor->self.claim, &target->self.claim))
		return BOOST_FAILED;
	result = boost_place(donor, target, may_move, now);
	if (!result)
		return BOOST_FAILED;
	count(&vm->counters.boosts[bounded(reason, NR_BOOST_REASONS)], 1);
	vcpu = vcpu_of(target->self.claim.vm, target->vcpu_id);
	if (vcpu)
		count(&vcpu->boosts, 1);
	return result;
}

/* ops.yield with a target, which only KVM asks for. */
INLINE enum boost_result boost_on_yield(struct task *donor, struct task_struct *to, __u64 now)
{
	struct task *target = task_of(to);
	enum boost_result result;

	if (!target || !enabled(donor, MECHANISM_BOOST))
		return BOOST_FAILED;
	/* The probe has just made a better choice than KVM can, or found that there is none. */
	if (excess(now, donor->spin.exit_at) < SPIN_GAP_MAX_NS &&
	    kvm_in_spin_loop((struct kvm_vcpu *)donor->kvm_vcpu))
		return BOOST_FAILED;
	if (now < donor->backoff.until || now < target->self.prompt_until)
		return BOOST_FAILED;
	result = boost(donor, to, BOOST_YIELD, true, now);
	backoff_after(&donor->backoff, result, now);
	return result;
}
