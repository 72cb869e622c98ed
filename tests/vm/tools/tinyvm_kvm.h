/* SPDX-License-Identifier: GPL-2.0-only */
/* tinyvm's use of KVM: a VM with the in-kernel irqchip, and vCPUs that start in long mode. */
#pragma once

#include "tinyvm_guest.h"

#include <asm/processor-flags.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define APIC_ADDRESS 0xfee00000U
#define APIC_BASE_X2APIC (3U << 10)
#define APIC_SPURIOUS_MSR 0x80f
#define APIC_ENABLED 0x1ff
#define EFER_LONG_MODE (5U << 8)
#define PTE_USER_WRITABLE 0x7
#define PTE_HUGE 0x80
#define HUGE_PAGE_BYTES (2UL << 20)
#define INTERRUPT_GATE 0x8eULL
#define MAX_CPUID_LEAVES 256
#define CPUID_TSC_DEADLINE (1U << 24) /* Leaf 1, ECX. */
#define MAX_BACKLOG_US 100000
#define HYPERV_INTERFACE_LEAF 0x40000001
#define HYPERV_SIGNATURE 0x31237648 /* "Hv#1" */
#define HYPERV_SEND_IPI 0x0b
#define HYPERV_SEND_IPI_EX (0x15 | 1 << 17) /* With one bank of 64 vCPUs. */

#define KVM(fd, request, arg) checked(ioctl(fd, request, arg), #request)

struct span {
	unsigned int least_us, most_us;
};

struct vcpu {
	const char *code; /* One of the guest's behaviours; NULL halts. */
	unsigned int target, nap_us;
	struct span work, rest;
	unsigned int duty_percent; /* If set, bursts come at their own pace, and rest is unused. */
	cpu_set_t pin;		   /* Empty if the thread may run anywhere. */
	int fd;
	_Atomic pid_t tid;
};

struct vm {
	int kvm_fd, fd;
	unsigned int nr_vcpus, id_stride;
	double work_per_us;
	struct guest_memory *memory;
	struct vcpu vcpus[MAX_VCPUS];
};

static inline int checked(int result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

static inline uint64_t guest_address(const struct vm *vm, const void *pointer)
{
	return (uintptr_t)pointer - (uintptr_t)vm->memory;
}

static inline uint64_t code_address(const char *label)
{
	return offsetof(struct guest_memory, code) + (uintptr_t)label - (uintptr_t)guest_start;
}

static inline unsigned int apic_id(const struct vm *vm, unsigned int index)
{
	return index * vm->id_stride;
}

static inline void vm_load_guest(struct vm *vm)
{
	struct guest_memory *memory = vm->memory;

	memory->pml4[0] = guest_address(vm, memory->pdpt) | PTE_USER_WRITABLE;
	memory->pdpt[0] = guest_address(vm, memory->pd) | PTE_USER_WRITABLE;
	for (size_t i = 0; i * HUGE_PAGE_BYTES < sizeof(*memory); i++)
		memory->pd[i] = i * HUGE_PAGE_BYTES | PTE_HUGE | PTE_USER_WRITABLE;

	memory->gdt[KERNEL_CS / 8] = 0x00af9b000000ffff;
	memory->gdt[KERNEL_DS / 8] = 0x00cf93000000ffff;
	memory->gdt[USER_CS / 8] = 0x00affb000000ffff;
	memory->gdt[USER_DS / 8] = 0x00cff3000000ffff;
	/* The code lies below 64 KiB, so the rest of the gate is zero. */
	memory->idt[VECTOR][0] =
		code_address(guest_interrupt) | KERNEL_CS << 16 | INTERRUPT_GATE << 40;
	memcpy(memory->code, guest_start, code_address(guest_end) - code_address(guest_start));
}

static inline void vm_create(struct vm *vm)
{
	struct kvm_userspace_memory_region region = { .memory_size = sizeof(*vm->memory) };
	struct kvm_enable_cap wide_ids = {
		.cap = KVM_CAP_X2APIC_API,
		.args = { KVM_X2APIC_API_USE_32BIT_IDS | KVM_X2APIC_API_DISABLE_BROADCAST_QUIRK },
	};

	vm->memory = mmap(NULL, sizeof(*vm->memory), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (vm->memory == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	region.userspace_addr = (uintptr_t)vm->memory;
	vm_load_guest(vm);

	vm->kvm_fd = checked(open("/dev/kvm", O_RDWR | O_CLOEXEC), "/dev/kvm");
	vm->fd = KVM(vm->kvm_fd, KVM_CREATE_VM, 0);
	KVM(vm->fd, KVM_SET_USER_MEMORY_REGION, &region);
	KVM(vm->fd, KVM_CREATE_IRQCHIP, 0);
	KVM(vm->fd, KVM_ENABLE_CAP, &wide_ids);
}

static inline void vm_send_msi(const struct vm *vm, unsigned int index)
{
	unsigned int id = apic_id(vm, index);
	struct kvm_msi msi = {
		.address_lo = APIC_ADDRESS | (id & 0xff) << 12,
		.address_hi = id & ~0xffU,
		.data = VECTOR,
	};

	KVM(vm->fd, KVM_SIGNAL_MSI, &msi);
}

static inline void vcpu_set_cpuid(const struct vm *vm, const struct vcpu *vcpu)
{
	struct kvm_cpuid2 *cpuid =
		calloc(1, sizeof(*cpuid) + MAX_CPUID_LEAVES * sizeof(cpuid->entries[0]));

	if (!cpuid)
		err(EXIT_FAILURE, "calloc");
	cpuid->nent = MAX_CPUID_LEAVES;
	KVM(vm->kvm_fd, KVM_GET_SUPPORTED_CPUID, cpuid);
	for (unsigned int i = 0; i < cpuid->nent; i++)
		if (cpuid->entries[i].function == 1)
			cpuid->entries[i].ecx |= CPUID_TSC_DEADLINE;
	/* A vCPU makes either KVM's hypercalls or Hyper-V's, and this leaf decides which. */
	for (unsigned int i = 0; i < cpuid->nent && vcpu->code == guest_hyperv_ipi; i++)
		if (cpuid->entries[i].function == HYPERV_INTERFACE_LEAF)
			cpuid->entries[i].eax = HYPERV_SIGNATURE;
	KVM(vcpu->fd, KVM_SET_CPUID2, cpuid);
	free(cpuid);
}

static inline void vcpu_set_long_mode(const struct vm *vm, int fd, const struct vcpu_page *page)
{
	const struct kvm_segment flat = { .limit = ~0U, .present = 1, .s = 1, .g = 1 };
	const struct guest_memory *memory = vm->memory;
	struct kvm_sregs sregs;

	KVM(fd, KVM_GET_SREGS, &sregs);
	sregs.cs = sregs.ss = flat;
	sregs.cs.selector = KERNEL_CS;
	sregs.cs.type = 11; /* Code, readable, accessed. */
	sregs.cs.l = 1;
	sregs.ss.selector = KERNEL_DS;
	sregs.ss.type = 3; /* Data, writable, accessed. */
	sregs.tr.base = guest_address(vm, page->tss);
	sregs.gdt.base = guest_address(vm, memory->gdt);
	sregs.idt.base = guest_address(vm, memory->idt);
	sregs.cr0 = X86_CR0_PG | X86_CR0_NE | X86_CR0_ET | X86_CR0_PE;
	sregs.cr3 = guest_address(vm, memory->pml4);
	sregs.cr4 = X86_CR4_PAE;
	sregs.efer = EFER_LONG_MODE;
	sregs.apic_base |= APIC_BASE_X2APIC;
	KVM(fd, KVM_SET_SREGS, &sregs);
}

/* Not left to the guest: each APIC that is enabled would wake every vCPU already running. */
static inline void vcpu_enable_apic(int fd)
{
	union {
		struct kvm_msrs msrs;
		char space[sizeof(struct kvm_msrs) + sizeof(struct kvm_msr_entry)];
	} request = { .msrs.nmsrs = 1 };

	request.msrs.entries[0] =
		(struct kvm_msr_entry){ .index = APIC_SPURIOUS_MSR, .data = APIC_ENABLED };
	if (KVM(fd, KVM_SET_MSRS, &request) != 1)
		errx(EXIT_FAILURE, "KVM refused to enable an x2APIC");
}

/* Fills in the hypercall's input and returns its code. Like Windows, prefers the short form. */
static inline uint64_t hyperv_prepare_ipi(uint64_t *input, unsigned int target)
{
	input[0] = VECTOR;
	if (target < 64) {
		input[1] = 1ULL << target;
		return HYPERV_SEND_IPI;
	}
	input[2] = 1ULL << target / 64;
	input[3] = 1ULL << target % 64;
	return HYPERV_SEND_IPI_EX;
}

static inline double span_draw(struct span span)
{
	return span.least_us + drand48() * (span.most_us - span.least_us);
}

/* Returns by how many cycles they may lag. */
static inline uint64_t vcpu_draw_bursts(const struct vm *vm, const struct vcpu *vcpu,
					struct burst *bursts)
{
	const double cycles_per_us = KVM(vcpu->fd, KVM_GET_TSC_KHZ, 0) / 1e3;

	for (int i = 0; i < NR_BURSTS; i++) {
		double work_us = span_draw(vcpu->work);
		double gap_us = vcpu->duty_percent ? work_us * 100 / vcpu->duty_percent
						   : span_draw(vcpu->rest);

		bursts[i] = (struct burst){ 1 + (uint64_t)(work_us * vm->work_per_us),
					    (uint64_t)(gap_us * cycles_per_us) };
	}
	return vcpu->duty_percent ? (uint64_t)(MAX_BACKLOG_US * cycles_per_us) : 0;
}

static inline void vcpu_set_entry(const struct vm *vm, const struct vcpu *vcpu,
				  struct vcpu_page *page)
{
	struct kvm_mp_state runnable = { KVM_MP_STATE_RUNNABLE };
	struct kvm_regs regs = {
		.rip = code_address(guest_start),
		.rsp = guest_address(vm, page->stack + sizeof(page->stack)),
		.rflags = X86_EFLAGS_FIXED,
		.r15 = guest_address(vm, page),
		.r14 = guest_address(vm, &vm->memory->vcpus[vcpu->target]),
		.r13 = apic_id(vm, vcpu->target),
		.r12 = code_address(vcpu->code ? vcpu->code : guest_halt),
		.r11 = vcpu->nap_us * 1000ULL,
		.r9 = can_burn() ? BURN_MAGIC : 0,
	};

	if (vcpu->code == guest_bursts)
		regs.r8 = vcpu_draw_bursts(vm, vcpu, page->bursts);
	if (vcpu->code == guest_hyperv_ipi)
		regs.r11 = hyperv_prepare_ipi(page->hyperv_input, vcpu->target);
	page->tss[1] = (uint32_t)regs.rsp; /* The stack for interrupts from user mode. */
	KVM(vcpu->fd, KVM_SET_REGS, &regs);
	KVM(vcpu->fd, KVM_SET_MP_STATE, &runnable);
}

static inline void vcpu_create(struct vm *vm, unsigned int index)
{
	struct vcpu_page *page = &vm->memory->vcpus[index];
	struct vcpu *vcpu = &vm->vcpus[index];

	vcpu->fd = KVM(vm->fd, KVM_CREATE_VCPU, (unsigned long)apic_id(vm, index));
	vcpu_set_cpuid(vm, vcpu);
	vcpu_set_long_mode(vm, vcpu->fd, page);
	vcpu_enable_apic(vcpu->fd);
	vcpu_set_entry(vm, vcpu, page);
}

static inline void *vcpu_main(void *arg)
{
	struct vcpu *vcpu = arg;
	const struct kvm_run *run = mmap(NULL, sizeof(*run), PROT_READ, MAP_SHARED, vcpu->fd, 0);

	if (run == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	if (CPU_COUNT(&vcpu->pin))
		checked(sched_setaffinity(0, sizeof(vcpu->pin), &vcpu->pin), "--pin");
	vcpu->tid = gettid();

	/* The guest has no devices, so it only comes back for a signal or after a fault. */
	while (ioctl(vcpu->fd, KVM_RUN, 0))
		if (errno != EINTR && errno != EAGAIN)
			err(EXIT_FAILURE, "KVM_RUN");
	errx(EXIT_FAILURE, "the guest stopped with exit reason %u", run->exit_reason);
}

static inline void vcpu_start(struct vcpu *vcpu)
{
	pthread_attr_t attr;
	pthread_t thread;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 64UL * 1024);
	errno = pthread_create(&thread, &attr, vcpu_main, vcpu);
	if (errno)
		err(EXIT_FAILURE, "pthread_create");
	pthread_attr_destroy(&attr);
}
