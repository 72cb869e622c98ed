/* SPDX-License-Identifier: GPL-2.0-only */
/* Lockstep time for QEMU's emulator. lab/emulator.py adds the calls; docs/lab.md has the model. */
#pragma once

#include "burn.h"

/* Without -icount, QEMU is the threaded emulator and calls none of these functions. */
extern bool lockstep_enabled;

void lockstep_run(void);
int64_t lockstep_now(void);
void lockstep_pause(CPUState *cpu, uint64_t rax, uint64_t *rcx);
bool lockstep_pause_exits(CPUState *cpu, uint64_t rax);
void lockstep_guest_entered(CPUState *cpu, uint64_t vmcb);
void lockstep_guest_left(CPUState *cpu);

/* For blocks.h, in both modes: a number for each CPU and each state of its TLB. */
#define LOCKSTEP_MAX_CPUS 4096

extern uint64_t lockstep_flushes[LOCKSTEP_MAX_CPUS];

#define lockstep_mapping(cpu) (qatomic_read(&lockstep_flushes[(cpu)->cpu_index]) + (cpu)->cpu_index)
#define lockstep_flushed(cpu) qatomic_add(&lockstep_flushes[(cpu)->cpu_index], LOCKSTEP_MAX_CPUS)
