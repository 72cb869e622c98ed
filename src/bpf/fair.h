/* SPDX-License-Identifier: GPL-2.0-only */
/* Gathers two tasks' standings, and charges CPU time up the tree. */
#pragma once

#include "bpf/state.h"
#include "policy/deficit.h"

/* The account that stands for a task against a rival, unless the task stands for itself. */
INLINE __u64 *shared_usage(const struct claim *claim, const struct claim *rival, __u32 level,
			   __u64 *weight)
{
	__u32 id = claim_group_at(claim, bounded(level, 2 * MAX_DEPTH));
	struct group *group = id ? group_of(id) : NULL;
	struct vm *vm;

	if (group) {
		*weight = group->weight;
		return &group->usage;
	}
	*weight = claim->weight;
	vm = claim_rests_on_vm(claim, rival) ? vm_at(claim->vm) : NULL;
	return vm ? &vm->usage : NULL;
}

SUBPROG __u32 parting_level(const struct claim *a __arg_nonnull,
			    const struct claim *b __arg_nonnull)
{
	return claims_part_at(a, b);
}

SUBPROG int match_gather(const struct claim *challenger __arg_nonnull,
			 const struct claim *holder __arg_nonnull, __u64 now,
			 struct match *ret __arg_nonnull)
{
	__u32 level = parting_level(challenger, holder);
	__u64 *usage;

	usage = shared_usage(challenger, holder, level, &ret->challenger.weight);
	ret->challenger.value = usage_value(usage ? *usage : challenger->usage, now);
	usage = shared_usage(holder, challenger, level, &ret->holder.weight);
	ret->holder.value = usage_value(usage ? *usage : holder->usage, now);
	return 0;
}

SUBPROG bool is_left_to_finish(const struct contender *holder __arg_nonnull,
			       const struct claim *rival __arg_nonnull, __u64 now)
{
	return contender_is_left_to_finish(holder, rival, now);
}

/* uncharged_ns is what the holder has run since it was last charged. */
SUBPROG bool beats(const struct contender *challenger __arg_nonnull,
		   const struct contender *holder __arg_nonnull, __u64 uncharged_ns, __u64 now)
{
	struct match match = {};

	if (!holder->yielded && is_left_to_finish(holder, &challenger->claim, now))
		return false;
	match_gather(&challenger->claim, &holder->claim, now, &match);
	match.holder.value += usage_worth(uncharged_ns, now);
	return contest_is_won(challenger, holder, &match, now);
}

INLINE bool beats_current(const struct contender *challenger, const struct cpu *c, __u64 now)
{
	return c->current.claim.tid &&
	       beats(challenger, &c->current, excess(now, c->settled_at), now);
}

SUBPROG int usage_charge(__u64 *usage __arg_nonnull, __u64 ns, __u64 now)
{
	__u64 old = READ_ONCE(*usage);

	/* Whoever loses the race to start an epoch finds it started. */
	if (usage_is_current(old, now) ||
	    __sync_val_compare_and_swap(usage, old, usage_add(old, ns, now)) != old)
		__sync_fetch_and_add(usage, usage_increment(ns, now));
	return 0;
}

/* Accounts that many CPUs share are updated in batches of at least this much. */
#define BILL_BATCH_NS (250 * USEC)

INLINE bool bill_is_due(const struct task *t)
{
	return t->unbilled.run_ns + t->unbilled.wait_ns + t->unbilled.throttled_ns >= BILL_BATCH_NS;
}

INLINE void count(__u64 *counter, __u64 amount)
{
	if (amount)
		__sync_fetch_and_add(counter, amount);
}

/* A walk from a task up through the accounts that it is charged to. */
struct climb {
	struct standing child;
	__u32 deficit;
};

SUBPROG int bill_group(struct climb *climb __arg_nonnull, __u32 id, __u64 ns, __u64 now)
{
	struct group *group = group_of(id);
	__u32 deficit;

	if (!group)
		return 0;
	usage_charge(&group->usage, ns, now);
	deficit = deficit_update(&group->high_mark, climb->child, now);
	climb->deficit = greater(climb->deficit, deficit);
	climb->child = (struct standing){ usage_value(group->usage, now), group->weight };
	return 0;
}

SUBPROG int bill(struct task *t __arg_nonnull, __u64 now)
{
	const struct claim *claim = &t->self.claim;
	struct vm *vm = vm_of(t);
	struct vcpu *vcpu = NULL;
	struct climb climb = {};
	__u64 role = t->role;

	if (vm)
		usage_charge(&vm->usage, t->unbilled.run_ns, now);
	climb.child =
		(struct standing){ usage_value(vm ? vm->usage : claim->usage, now), claim->weight };
	for (__u32 i = 1; i <= MAX_DEPTH && i <= t->depth; i++)
		bill_group(&climb, claim->path[bounded(t->depth - i, MAX_DEPTH)],
			   t->unbilled.run_ns, now);
	t->self.deficit = climb.deficit;

	barrier_var(role);
	if (vm && role < NR_ROLES) {
		struct role_times *times = &vm->counters.roles[role];

		count(&times->run_ns, t->unbilled.run_ns);
		count(&times->wait_ns, t->unbilled.wait_ns);
		count(&times->throttled_ns, t->unbilled.throttled_ns);
		count(&vm->counters.spins, t->unbilled_spins);
		count(&vm->counters.ipis, t->unbilled_ipis);
	}
	if (t->unbilled_spins)
		vcpu = vcpu_of(claim->vm, t->vcpu_id);
	if (vcpu)
		count(&vcpu->spins, t->unbilled_spins);
	t->unbilled = (struct role_times){};
	t->unbilled_spins = 0;
	t->unbilled_ipis = 0;
	return 0;
}

SUBPROG int credit_forfeit(struct task *holder __arg_nonnull,
			   const struct claim *victim __arg_nonnull, __u64 now)
{
	struct claim *claim = &holder->self.claim;
	struct match match = {};
	__u64 value, weight;
	__u64 *usage = shared_usage(claim, victim, parting_level(claim, victim), &weight);

	match_gather(victim, claim, now, &match);
	value = credit_forfeited_value(&match);
	if (value <= match.holder.value || !credit_is_from_idling(claim, now))
		return 0;
	if (usage)
		*usage = usage_from_value(value, now);
	else
		claim->usage = usage_from_value(value, now);
	return 0;
}
