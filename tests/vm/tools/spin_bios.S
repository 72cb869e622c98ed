/* SPDX-License-Identifier: GPL-2.0-only */
/* A BIOS that keeps every vCPU busy, hot-added ones too, without a single exit in between. */

#define MSR_APIC_BASE 0x1b
#define X2APIC_ENABLED 0xc00
#define MSR_ICR 0x830
#define INIT_ALL_OTHERS 0xc4500
#define START_ALL_OTHERS_AT_F0000 0xc46f0

	.code16
others:	jmp	others

first:	mov	$MSR_APIC_BASE, %ecx
	rdmsr
	or	$X2APIC_ENABLED, %eax
	wrmsr

	/* Again and again, since a new vCPU waits for these. */
wake:	mov	$MSR_ICR, %ecx
	xor	%edx, %edx
	mov	$INIT_ALL_OTHERS, %eax
	wrmsr
	mov	$START_ALL_OTHERS_AT_F0000, %eax
	wrmsr
	mov	$300000000, %ecx
spin:	dec	%ecx
	jnz	spin
	jmp	wake

	.org	0xfff0
reset:	jmp	first
	.org	0x10000
