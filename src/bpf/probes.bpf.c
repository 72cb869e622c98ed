// SPDX-License-Identifier: GPL-2.0-only
/*
 * Optional probes on KVM. They are a separate object because they need kvm.ko and pin it: the
 * daemon attaches them for the first VM, and detaches them some time after the last.
 *
 * Those for interrupts and halts cost a guest time, and so rest while no VM waits: the daemon
 * detaches them. Tallies then count the IPIs, at the cost of one call for each that is sent, and
 * not one for each of its receivers.
 */
#include "sched/boost.h"
#include "sched/request.h"

char LICENSE[] SEC("license") = "GPL";

#define APIC_DM_FIXED 0x000
#define APIC_DM_LOWEST 0x100
#define APIC_DM_REMRD 0x300 /* KVM's own use: the unhalt kick */
#define APIC_DM_NMI 0x400

#define ICR_MODE 0x700
#define ICR_LOGICAL 0x800
#define ICR_SHORTHAND 0xc0000
#define ICR_SELF 0x40000
#define ICR_CLUSTER_MEMBERS 0xffff
#define X2APIC_BROADCAST 0xffffffff
#define KVM_HC_KICK_CPU 5
#define KVM_HC_SEND_IPI 10

#define NR_IOCTL_X86_64 16
#define KVM_IRQ_LINE 0x4008ae61
#define KVM_IRQ_LINE_STATUS 0xc008ae67
/* The PC's timer has line 0, which reaches the I/O APIC as 2, and its real-time clock line 8. */
#define CLOCK_LINES (1 << 0 | 1 << 2 | 1 << 8)

/*
 * Whether the monitor is raising the tick of a clock that it emulates. Nobody waits for that, and a
 * thousand a second would spend the budget that its VM has for requests.
 */
INLINE bool is_clock_tick(void)
{
	const struct pt_regs___any *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u32 command, line;

	if (!HAS_APIC || BPF_CORE_READ(regs, orig_ax) != NR_IOCTL_X86_64)
		return false;
	command = BPF_CORE_READ(regs, si);
	return (command == KVM_IRQ_LINE || command == KVM_IRQ_LINE_STATUS) &&
	       !bpf_probe_read_user(&line, sizeof(line), (void *)BPF_CORE_READ(regs, dx)) &&
	       line < 32 && CLOCK_LINES >> line & 1;
}

/* A real-time vCPU is not ours. */
INLINE struct task *current_vcpu(void)
{
	struct task *t = task_of(bpf_get_current_task_btf());

	return t && t->facts.is_vcpu && t->place.state == TASK_RUNNING ? t : NULL;
}

INLINE void count_run(enum probe probe)
{
	env_cpu(bpf_get_smp_processor_id())->own.probe_runs[probe]++;
}

INLINE void choose_again_soon(__u64 now)
{
	timer_choose_by(bpf_get_smp_processor_id(), now + SOON_NS, now);
}

SEC("fentry/kvm_vcpu_on_spin")
int BPF_PROG(spin, struct kvm_vcpu *vcpu, bool in_kernel_mode)
{
	struct task *spinner = current_vcpu();

	count_run(PROBE_SPIN);
	if (spinner && sched_spin(spinner, !in_kernel_mode, bpf_ktime_get_ns()))
		choose_again_soon(bpf_ktime_get_ns());
	return 0;
}

INLINE bool is_interrupt(__u32 mode)
{
	return mode == APIC_DM_FIXED || mode == APIC_DM_LOWEST || mode == APIC_DM_REMRD ||
	       mode == APIC_DM_NMI;
}

/*
 * Every interrupt that the host raises passes one of two tracepoints, on the thread that raises it.
 * A real device's may come on top of any thread; at worst, the wrong vCPU gets a request.
 */
INLINE int note_interrupt(__u32 receiver_id, __u16 mode, bool is_posted)
{
	struct cpu *c = env_cpu(bpf_get_smp_processor_id());
	struct task *sender;

	if (request_is_echo(c, receiver_id, is_posted) || !is_interrupt(mode))
		return 0;
	c->own.nr_ipis += !env_host()->probes_rest && receiver_id != c->own.vcpu_id;
	if (!env_host()->has_waiting)
		return 0;
	sender = task_of(bpf_get_current_task_btf());
	if (!sender || !enabled(sender, MECHANISM_IPI) || sender->place.state != TASK_RUNNING ||
	    (sender->facts.is_vcpu && receiver_id == sender->facts.vcpu_id))
		return 0;
	if (sender->facts.is_vcpu ? sender->asked.request_until > c->shown.charged_at
				  : !is_clock_tick())
		sched_request(sender, receiver_id, bpf_ktime_get_ns());
	if (sender->facts.is_vcpu)
		sched_ipi(sender, receiver_id);
	return 0;
}

/* Emulated, paravirtual and Hyper-V IPIs, and the unhalt kick. */
SEC("tp_btf/kvm_apic_accept_irq")
int BPF_PROG(ipi, __u32 vcpu_id, __u16 mode)
{
	count_run(PROBE_IPI);
	return note_interrupt(vcpu_id, mode, false);
}

/* AVIC, when the receiver is not running. */
SEC("tp_btf/kvm_apicv_accept_irq")
int BPF_PROG(avic, __u32 vcpu_id, __u16 mode)
{
	count_run(PROBE_AVIC);
	return note_interrupt(vcpu_id, mode, true);
}

/* For a moment, the tallies and the probes above are both attached. */
INLINE int tally(__u32 nr_receivers)
{
	if (env_host()->probes_rest)
		env_cpu(bpf_get_smp_processor_id())->own.nr_ipis += nr_receivers;
	return 0;
}

INLINE __u32 nr_siblings(void)
{
	const struct task *sender = current_vcpu();
	const struct vm *vm = sender ? vm_of(sender) : NULL;

	return vm ? excess(vm->nr_vcpus, 1) : 0;
}

/* A write to the APIC's interrupt command register. */
SEC("tp_btf/kvm_apic_ipi")
int BPF_PROG(tally_apic, __u32 command, __u32 destination)
{
	if (!is_interrupt(command & ICR_MODE) || (command & ICR_SHORTHAND) == ICR_SELF)
		return tally(0);
	if (command & ICR_SHORTHAND || destination == X2APIC_BROADCAST)
		return tally(nr_siblings());
	if (command & ICR_LOGICAL)
		return tally(count_bits(destination & ICR_CLUSTER_MEMBERS));
	return tally(destination != env_cpu(bpf_get_smp_processor_id())->own.vcpu_id);
}

SEC("tp_btf/kvm_hypercall")
int BPF_PROG(tally_hypercall, __u64 number, __u64 low_receivers, __u64 high_receivers)
{
	return tally(number == KVM_HC_SEND_IPI
			     ? count_bits(low_receivers) + count_bits(high_receivers)
			     : number == KVM_HC_KICK_CPU);
}

SEC("tp_btf/kvm_hv_send_ipi")
int BPF_PROG(tally_hyperv, __u32 vector, __u64 receivers)
{
	return tally(count_bits(receivers));
}

/* It tells only which banks of 64 vCPUs have receivers. */
SEC("tp_btf/kvm_hv_send_ipi_ex")
int BPF_PROG(tally_hyperv_wide, __u32 vector, __u64 is_to_all, __u64 banks)
{
	return tally(is_to_all ? nr_siblings() : count_bits(banks));
}

INLINE int note_halt(struct kvm_vcpu *vcpu)
{
	const __u64 poll_ns = env_host()->has_waiting ? kvm_poll_ns(vcpu) : 0;

	if (poll_ns && sched_halt(bpf_get_smp_processor_id(), poll_ns, bpf_ktime_get_ns()))
		choose_again_soon(bpf_ktime_get_ns());
	return 0;
}

SEC("fentry/" HALT_HOOK)
int BPF_PROG(halt, struct kvm_vcpu *vcpu)
{
	count_run(PROBE_HALT);
	return note_halt(vcpu);
}

/* A guest under Intel's TDX halts by another way. */
SEC("fentry/kvm_emulate_halt_noskip")
int BPF_PROG(tdx, struct kvm_vcpu *vcpu)
{
	count_run(PROBE_TDX);
	return note_halt(vcpu);
}
