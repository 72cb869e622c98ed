/* SPDX-License-Identifier: GPL-2.0-only */
/* The guest of tinyvm: its memory and its code, which runs in long mode with an x2APIC. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bench/workloads/work.h"

#define MAX_VCPUS 1024
#define PAGE_BYTES 4096
#define VECTOR 0x40 /* The only interrupt: IPIs, MSIs and the timer all use it. */

#define KERNEL_CS 0x08
#define KERNEL_DS 0x10
#define USER_CS 0x1b
#define USER_DS 0x23

#define LOOPS 0
#define INTERRUPTS 8
#define ONLINE 16
#define HYPERV_INPUT 24
#define BURSTS 64

#define NR_BURSTS 128
#define BUSY_STEP_NS 200000 /* One loop of a busy vCPU that burns. */

/* One for each vCPU. The guest uses the offsets above. */
struct vcpu_page {
	_Alignas(PAGE_BYTES) volatile uint64_t loops;
	volatile uint64_t interrupts;
	volatile uint64_t online;
	uint64_t hyperv_input[4];
	uint64_t padding;
	struct burst {
		uint64_t work; /* In nanoseconds if it burns, or else in loops. */
		uint64_t gap_cycles;
	} bursts[NR_BURSTS];
	uint32_t tss[26];
	_Alignas(16) uint8_t stack[1024];
};

_Static_assert(offsetof(struct vcpu_page, loops) == LOOPS, "guest offset");
_Static_assert(offsetof(struct vcpu_page, interrupts) == INTERRUPTS, "guest offset");
_Static_assert(offsetof(struct vcpu_page, online) == ONLINE, "guest offset");
_Static_assert(offsetof(struct vcpu_page, hyperv_input) == HYPERV_INPUT, "guest offset");
_Static_assert(offsetof(struct vcpu_page, bursts) == BURSTS, "guest offset");

/* Identity-mapped from guest address 0. */
struct guest_memory {
	uint64_t pml4[512], pdpt[512], pd[512];
	uint64_t idt[256][2];
	uint8_t code[PAGE_BYTES];
	uint64_t gdt[5];
	struct vcpu_page vcpus[MAX_VCPUS];
};

extern const char guest_start[], guest_end[], guest_interrupt[];
extern const char guest_halt[], guest_busy[], guest_busy_user[], guest_pause[], guest_nap[];
extern const char guest_ipi[], guest_pv_ipi[], guest_hyperv_ipi[], guest_pause_user[];
extern const char guest_kick[], guest_yield[], guest_flood[], guest_bursts[];

#define QUOTE(...) #__VA_ARGS__
#define ASSEMBLE(...) __asm__(QUOTE(__VA_ARGS__))

/*
 * A vCPU enters at guest_start with:
 *   r15  its own page              r12  its behaviour's address
 *   r14  its target's page         r11  the nap in nanoseconds, or Hyper-V's call code
 *   r13  its target's APIC id      r9   BURN_MAGIC in lockstep, or else 0
 *   r8   how many cycles its bursts may lag behind their times
 *
 * KVM rewrites VMCALL into VMMCALL on AMD.
 */
/* clang-format off */
#define WRITE_MSR(msr, low, high) mov $(msr), %ecx; mov low, %eax; mov high, %edx; wrmsr
#define COUNT_AND_JUMP(label) incq LOOPS(%r15); jmp label
/* Spins until the target's count of interrupts has moved on from r10. */
#define AWAIT_ANSWER 1: pause; cmp INTERRUPTS(%r14), %r10; je 1b
#define BURN_RCX 1: mov %r9, %rax; pause; test %rcx, %rcx; jnz 1b

ASSEMBLE(
	.pushsection .rodata;

	.set APIC_EOI, 0x80b;
	.set APIC_ICR, 0x830;
	.set APIC_TIMER, 0x832;
	.set APIC_TIMER_COUNT, 0x838;
	.set APIC_TIMER_DIVIDE, 0x83e;
	.set TSC_DEADLINE, 0x6e0;
	.set TIMER_BY_DEADLINE, 0x40000;
	.set HYPERV_GUEST_OS_ID, 0x40000000;
	.set HC_KICK_CPU, 5;
	.set HC_SEND_IPI, 10;
	.set HC_SCHED_YIELD, 11;

guest_start:
	movq $1, ONLINE(%r15);
	sti;
	jmp *%r12;

guest_interrupt:
	push %rax;
	push %rcx;
	push %rdx;
	incq INTERRUPTS(%r15);
	WRITE_MSR(APIC_EOI, $0, $0);
	pop %rdx;
	pop %rcx;
	pop %rax;
	iretq;

guest_halt:
	hlt;
	COUNT_AND_JUMP(guest_halt);

guest_busy:
	test %r9, %r9;
	jnz 3f;
2:	COUNT_AND_JUMP(2b);
3:	mov $(BUSY_STEP_NS), %ecx;
	BURN_RCX;
	COUNT_AND_JUMP(3b);

/* r10 is when the next burst is due. */
guest_bursts:
	WRITE_MSR(APIC_TIMER, $(VECTOR + TIMER_BY_DEADLINE), $0);
	xor %r10, %r10;
2:	mov LOOPS(%r15), %rbx;
	and $(NR_BURSTS - 1), %ebx;
	shl $4, %ebx;
	mov BURSTS(%r15, %rbx), %rcx;
	test %r9, %r9;
	jz 3f;
	BURN_RCX;
	jmp 4f;
3:	loop 3b;
4:	rdtsc;
	shl $32, %rdx;
	or %rax, %rdx;
	mov %rdx, %rax;
	sub %r8, %rax;
	cmp %r10, %rax;
	cmovg %rax, %r10;
	add BURSTS + 8(%r15, %rbx), %r10;
	cmp %r10, %rdx;
	jge 5f;
	mov %r10, %rdx;
	shr $32, %rdx;
	cli;
	WRITE_MSR(TSC_DEADLINE, %r10d, %edx);
	sti;
	hlt;
5:	COUNT_AND_JUMP(2b);

guest_pause_user:
	lea guest_pause(%rip), %rax;
	jmp 1f;
guest_busy_user:
	lea guest_busy(%rip), %rax;
1:	push $(USER_DS);
	push $0; /* User mode needs no stack. */
	pushf;
	push $(USER_CS);
	push %rax;
	iretq;

guest_pause:
	pause;
	COUNT_AND_JUMP(guest_pause);

guest_nap:
	WRITE_MSR(APIC_TIMER_DIVIDE, $0xb, $0); /* By one: KVM counts nanoseconds. */
	WRITE_MSR(APIC_TIMER, $(VECTOR), $0);
2:	mov $1000, %ecx;
1:	loop 1b;
	cli; /* Or the timer could fire before the halt. */
	WRITE_MSR(APIC_TIMER_COUNT, %r11d, $0);
	sti;
	hlt;
	COUNT_AND_JUMP(2b);

guest_flood:
	WRITE_MSR(APIC_ICR, $(VECTOR), %r13d);
	COUNT_AND_JUMP(guest_flood);

guest_ipi:
	mov INTERRUPTS(%r14), %r10;
	WRITE_MSR(APIC_ICR, $(VECTOR), %r13d);
	AWAIT_ANSWER;
	COUNT_AND_JUMP(guest_ipi);

guest_pv_ipi:
	mov INTERRUPTS(%r14), %r10;
	mov $HC_SEND_IPI, %eax;
	mov $1, %ebx; /* A bitmap in rbx and rcx, of APIC ids from rdx on. */
	xor %ecx, %ecx;
	mov %r13, %rdx;
	mov $(VECTOR), %esi;
	vmcall;
	AWAIT_ANSWER;
	COUNT_AND_JUMP(guest_pv_ipi);

guest_hyperv_ipi:
	WRITE_MSR(HYPERV_GUEST_OS_ID, $1, $0);
2:	mov INTERRUPTS(%r14), %r10;
	mov %r11, %rcx;
	lea HYPERV_INPUT(%r15), %rdx;
	vmcall;
	AWAIT_ANSWER;
	COUNT_AND_JUMP(2b);

guest_kick:
	mov $HC_KICK_CPU, %eax;
	mov %r13, %rcx;
	vmcall;
	COUNT_AND_JUMP(guest_kick);

guest_yield:
	mov $HC_SCHED_YIELD, %eax;
	mov %r13, %rbx;
	vmcall;
	COUNT_AND_JUMP(guest_yield);

guest_end:
	.popsection
);
/* clang-format on */
