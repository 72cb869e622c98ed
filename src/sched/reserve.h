/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reservations: a floor under a VM's share, whatever the weights.
 *
 * A VM's account is the time up to which it has had its floor. Once that is past, the VM is in
 * arrears, and goes before all that are not. Every run counts towards the floor, so a VM gets the
 * larger of its floor and its share, and never their sum.
 */
#pragma once

#include "sched/vtime.h"

/* Arrears beyond this are forgotten, so a VM cannot save up. */
#define ARREARS_MAX_NS (8 * SLOT_NS)

/* Charges the account of the VM that runs on a CPU, if it has one. Any CPU may call this. */
SUBPROG int charge_reserve(__u32 cpu, __u64 now)
{
	struct cpu *c = env_cpu(cpu);
	struct vm *vm = c->reserved_for ? env_vm(c->reserved_for) : NULL;
	const __u64 reserve = vm ? vm->reserve : 0;
	__u64 ran_ns, latest;

	if (!vm || !reserve)
		return 0;
	ran_ns = lesser(excess(now, env_exchange(&c->reserved_since, now)), SECOND);
	if (vm->reserved_until + ARREARS_MAX_NS < now - ran_ns)
		vm->reserved_until = now - ran_ns - ARREARS_MAX_NS;
	env_add(&vm->reserved_until, ran_ns * ONE / reserve);
	/* What it got by its weight a while ago must not count against its floor now. */
	latest = now + SLOT_NS + 3 * SLOT_NS * vm->nr_vcpus * ONE / reserve;
	if (vm->reserved_until > latest)
		vm->reserved_until = latest;
	return 0;
}

/* Among the threads of one VM, and VMs that are equally far behind, the longest waiter is first. */
SUBPROG int note_arrears(struct task *t NONNULL, __u64 now)
{
	const struct vm *vm = t->facts.reserve ? vm_of(t) : NULL;
	const __u64 arrears_ns = vm ? excess(now + SLOT_NS / 2, vm->reserved_until) : 0;
	const __u64 waited_ns =
		t->place.state == TASK_WAITING ? excess(now, t->place.state_since) : 0;

	t->floor.arrears_ns = arrears_ns ? lesser(arrears_ns, ARREARS_MAX_NS) + waited_ns / 8 : 0;
	t->floor.slots_to_floor = vm ? excess(vm->reserved_until, now) / SLOT_NS : 0;
	t->floor.runs_on_floor |= t->floor.arrears_ns;
	return 0;
}

/* A run that its floor has given a task leaves it no debt in virtual time, and no lead. */
INLINE void forgive_floor(struct task *t)
{
	if (t->floor.runs_on_floor && -lag_of(t) > t->fair.head_start)
		t->fair.vtime = env_cpu(t->place.cpu)->clock + t->fair.head_start;
	t->floor.runs_on_floor = false;
}

/* A vCPU's part of its VM's floor. */
INLINE __u32 floor_of(const struct task *t)
{
	const struct vm *vm = t->facts.reserve ? vm_of_vcpu(t) : NULL;

	return vm ? t->facts.reserve / greater(vm->nr_vcpus, 1) : 0;
}
