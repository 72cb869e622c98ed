/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Optional probes on KVM. They are a separate object because they need kvm.ko and pin it: the
 * daemon loads each by itself, and only while there are VMs.
 */
#include "bpf/alarm.h"
#include "bpf/boost.h"

char LICENSE[] SEC("license") = "GPL";

/* A spin looks at this many waiting siblings, and the next goes on from there. */
#define SCAN_LIMIT 32

#define APIC_DM_FIXED 0x000
#define APIC_DM_REMRD 0x300 /* KVM's own use: the unhalt kick */
#define APIC_DM_NMI 0x400

INLINE struct task *current_vcpu(void)
{
	struct task *t = task_of(bpf_get_current_task_btf());

	return t && t->kvm_vcpu ? t : NULL;
}

/*
 * Makes this CPU choose again once the probe has returned. A kick would preempt the thread inside
 * it, and until that ran again it could not migrate, and the probe would be dead on this CPU.
 */
INLINE void reconsider_soon(void)
{
	__u64 now = bpf_ktime_get_ns();

	alarm_by(bpf_get_smp_processor_id(), now + 10 * USEC, now);
}

struct suspect {
	__u32 tid;
	__u32 reason;
};

SUBPROG enum boost_reason reason_to_boost(const struct task *spinner __arg_nonnull,
					  const struct task *t __arg_nonnull,
					  const struct vcpu *vcpu __arg_nonnull, __u64 now)
{
	struct kvm_vcpu *kvm_vcpu = (struct kvm_vcpu *)t->kvm_vcpu;
	struct evidence evidence = { .spinning = boost_was_spinning(&t->spin, t->last_ran_at) };

	if (t->state != TASK_WAITING || now < t->self.prompt_until)
		return BOOST_NOBODY;
	evidence.interrupt_pending =
		enabled(spinner, MECHANISM_IPI) && kvm_interrupt_is_pending(kvm_vcpu);
	evidence.in_kernel = kvm_preempted_in_kernel(kvm_vcpu);
	/* One that was sent while it ran may have come just too late to be taken. */
	evidence.owes_ipi =
		ipi_came_from(&vcpu->ipi, spinner->vcpu_id) &&
		ipi_is_unanswered(&vcpu->ipi, evidence.interrupt_pending ? 0 : t->last_ran_at, now);
	return boost_reason_for(&evidence);
}

SUBPROG int suspect_weigh(struct suspect *best __arg_nonnull,
			  const struct task *spinner __arg_nonnull, __u32 id, __u64 now)
{
	struct vcpu *vcpu = vcpu_of(spinner->self.claim.vm, id);
	struct task_struct *p = vcpu ? bpf_task_from_pid((__s32)vcpu->tid) : NULL;
	struct task *t;

	if (!p)
		return 0;
	t = task_of(p);
	if (t) {
		enum boost_reason reason = reason_to_boost(spinner, t, vcpu, now);

		if (reason < best->reason)
			*best = (struct suspect){ vcpu->tid, reason };
	}
	bpf_task_release(p);
	return 0;
}

/* Weighs the next waiting sibling in this word, or moves to the next word. Returns the stride. */
SUBPROG __u32 scan_step(struct suspect *best __arg_nonnull, struct task *spinner __arg_nonnull,
			const struct vm *vm __arg_nonnull, __u64 now)
{
	__u32 from = spinner->scan_cursor < vm->id_limit ? spinner->scan_cursor : 0;
	__u64 word = vm->waiting[bounded(from / 64, BITMAP_WORDS(MAX_VCPU_IDS))] >> from % 64;
	__u32 stride = word ? lowest_bit(word) + 1 : lesser(64 - from % 64, vm->id_limit - from);

	spinner->scan_cursor = from + stride;
	if (word)
		suspect_weigh(best, spinner, from + stride - 1, now);
	return stride;
}

INLINE bool boost_for_spinner(struct task *spinner, const struct vm *vm, __u64 now)
{
	struct suspect best = { .reason = BOOST_NOBODY };
	__u32 cursor = spinner->scan_cursor, covered = 0;
	enum boost_result result;
	struct task_struct *p;

	suspect_weigh(&best, spinner, spinner->last_receiver, now);
	for (int i = 0; i < SCAN_LIMIT && best.reason != BOOST_IPI && covered < vm->id_limit; i++)
		covered += scan_step(&best, spinner, vm, now);
	/* After a full circle, start one further on: equal suspects then take turns. */
	if (covered >= vm->id_limit)
		spinner->scan_cursor = cursor + 1 < vm->id_limit ? cursor + 1 : 0;

	p = best.reason == BOOST_NOBODY ? NULL : bpf_task_from_pid((__s32)best.tid);
	if (!p)
		return false;
	result = boost(spinner, p, best.reason, true, now);
	bpf_task_release(p);

	/* The sibling is pinned where the VM has had its share. Spinning would only add to that. */
	if (!result && is_crowded(spinner->seat)) {
		spinner->self.yielded = true;
		spin_hand_over(&spinner->spin, now);
	}
	if (result == BOOST_INSTEAD || spinner->self.yielded)
		reconsider_soon();
	return result;
}

SEC("fentry/kvm_vcpu_on_spin")
int BPF_PROG(spin)
{
	struct task *spinner = current_vcpu();
	struct vm *vm = spinner ? vm_of(spinner) : NULL;
	bool boosted;
	__u64 now;

	if (!vm)
		return 0;
	now = bpf_ktime_get_ns();
	spin_note(&spinner->spin, now);
	spinner->unbilled_spins++;
	contact_note(&spinner->contact, now);
	if (!vm->nr_waiting || !enabled(spinner, MECHANISM_BOOST) || now < spinner->backoff.until)
		return 0;

	boosted = boost_for_spinner(spinner, vm, now);
	backoff_after(&spinner->backoff, boosted, now);
	count(&vm->counters.misses, !boosted);
	return 0;
}

/*
 * A preempted receiver need not wait for the sender to spin, which takes time and may never show.
 * It does not get the sender's CPU for that, and one that the IPI wakes has a contest of its own.
 */
INLINE bool is_worth_hurrying(const struct task *sender, const struct task *receiver, __u64 now)
{
	return enabled(sender, MECHANISM_BOOST) && receiver->state == TASK_WAITING &&
	       !receiver->self.just_woken && receiver->seat != sender->seat &&
	       now >= receiver->self.prompt_until;
}

/*
 * Every IPI that the host sees passes one of two tracepoints, on the sender's thread. So may a
 * device's interrupt, by chance; that costs at most one boost of a vCPU that has work to do.
 */
INLINE int note_ipi(__u32 receiver_id, __u16 mode)
{
	struct task *sender = current_vcpu(), *receiver;
	struct task_struct *p;
	struct vcpu *vcpu;

	if (!sender || !enabled(sender, MECHANISM_IPI) || receiver_id == sender->vcpu_id ||
	    (mode != APIC_DM_FIXED && mode != APIC_DM_REMRD && mode != APIC_DM_NMI))
		return 0;
	vcpu = vcpu_of(sender->self.claim.vm, receiver_id);
	p = vcpu ? bpf_task_from_pid((__s32)vcpu->tid) : NULL;
	if (!p)
		return 0;
	sender->unbilled_ipis++;
	receiver = task_of(p);
	if (receiver) {
		__u64 now = bpf_ktime_get_ns();
		bool first = !ipi_is_unanswered(&vcpu->ipi, receiver->last_ran_at, now);

		ipi_note(&vcpu->ipi, sender->vcpu_id, receiver->last_ran_at, now);
		contact_note(&sender->contact, now);
		sender->last_receiver = receiver_id;
		if (first && is_worth_hurrying(sender, receiver, now))
			boost(sender, p, BOOST_IPI, false, now);
	}
	bpf_task_release(p);
	return 0;
}

/* Emulated, paravirtual and Hyper-V IPIs, and the unhalt kick. */
SEC("tp_btf/kvm_apic_accept_irq")
int BPF_PROG(ipi, __u32 vcpu_id, __u16 mode)
{
	return note_ipi(vcpu_id, mode);
}

/* AVIC, when the receiver is not running. */
SEC("tp_btf/kvm_apicv_accept_irq")
int BPF_PROG(avic, __u32 vcpu_id, __u16 mode)
{
	return note_ipi(vcpu_id, mode);
}

/* Where the waiting tasks are pinned elsewhere, each look is in vain. */
#define POLL_CHECK_NS (500 * USEC)

/* A CPU stays marked as crowded while its last task runs, and a look costs less than an alarm. */
INLINE bool any_waiting(void)
{
	__u32 cpu;

	bpf_for(cpu, 0, settings.nr_cpu_ids) {
		if (is_crowded(cpu) && nr_waiting_on(cpu))
			return true;
	}
	return false;
}

/* KVM stops polling for a task that waits on this CPU. Fetch one that waits on another. */
SEC("fentry/" HALT_HOOK)
int BPF_PROG(halt, struct kvm_vcpu *vcpu)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct cpu *c = cpu_of(cpu);
	__u64 now;

	if (!c || !any_crowded() || !kvm_will_poll(vcpu) || nr_waiting_on(cpu))
		return 0;
	now = bpf_ktime_get_ns();
	if (now < c->poll_checked_at + POLL_CHECK_NS)
		return 0;
	c->poll_checked_at = now;
	if (!any_waiting())
		return 0;
	c->polling = true;
	reconsider_soon();
	return 0;
}
