/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A task's load, and the weight that it has by that; see group.h.
 *
 * A task that runs for long shows its whole load until it sleeps. Any other shows an average, and
 * keeps that over short sleeps. Its CPU comes back to see whether the sleep was short.
 */
#pragma once

#include "sched/group.h"
#include "sched/timers.h"
#include "sched/trace.h"

#define VIRTUAL_SHIFT 24 /* a virtual time is a run time shifted by this, over a weight */
#define INVERSE_SHIFT 20
#define COARSE_SHIFT 4 /* a run time loses these bits, so that its product with an inverse fits */
#define VIRTUAL_MAX_NS (128 * MSEC)
#define USUAL_INVERSE ((1ULL << (VIRTUAL_SHIFT + INVERSE_SHIFT - WEIGHT_SHIFT)) / NICE_0_WEIGHT)

/* Forfeits count up to so many times VIRTUAL_MAX_NS in a period, so that no product overflows. */
#define FORFEIT_MAX_RUNS 64
/* A task that sleeps must run for longer than this before it is taken to want its share. */
#define LOAD_DOUBT_NS MSEC
/* A task that has met no contention for this long is light, whatever it did then. */
#define LIGHT_AFTER_NS (4 * LOAD_MEMORY_NS)
/* A weight that grows by this factor is a new one, and no longer a wavering of the old. */
#define RISE_FACTOR 2
#define VM_USAGE_PRECISION 16
/* Once the marginal task is heavier than its usual wavering, earlier forfeits overstate. */
#define ONSET_FACTOR (2 * SCALE_MAX_PACES)
/* That task is then taken to get one part in this many of a CPU. The hunt has chosen it. */
#define ONSET_PART 4

INLINE __s64 to_virtual(__u64 ns, __u64 inverse)
{
	return (__s64)((lesser(ns, VIRTUAL_MAX_NS) >> COARSE_SHIFT) * inverse >>
		       (INVERSE_SHIFT - COARSE_SHIFT));
}

/* For a task that has slept for long, has ended, or is in another group now. */
SUBPROG int weight_withdraw(struct task *t NONNULL)
{
	struct group *group = env_group(t->load.shown_in);
	const bool is_shown_to_vm = t->load.shown_to_vm || t->load.usage_shown_to_vm;
	struct vm *vm = is_shown_to_vm ? vm_of(t) : NULL;
	const struct load none = {};

	if (vm) {
		group_show_one(&t->load.shown_to_vm, 0, &vm->activity, LOAD_PRECISION);
		group_show_one(&t->load.usage_shown_to_vm, 0, &vm->usage, VM_USAGE_PRECISION);
	} else if (is_shown_to_vm) {
		t->load.shown_to_vm = t->load.usage_shown_to_vm = 0;
	}
	if (group && group_show(&t->load.shown, &none, &group->sum))
		group_propagate(t->load.shown_in);
	return 0;
}

INLINE __u64 weight_flatten(const struct task *t)
{
	return group_flatten(t->load.shown_in, &t->load, t->load.siblings_usage);
}

/* The part that it takes of what it would be owed if it could use more than one CPU. */
INLINE __u64 weight_uncapped_activity(const struct task *t)
{
	if (!t->load.siblings_usage || !t->load.own_weight)
		return t->load.activity;
	return greater(t->load.activity * weight_flatten(t) /
			       greater(group_flatten(t->load.shown_in, &t->load, 0), 1),
		       1);
}

INLINE __u64 weight_terms(const struct task *t)
{
	return digest_add(t->facts.weights, t->facts.reserve);
}

/* Whether an operator has changed what it is owed since it was weighed. */
INLINE bool weight_is_changed(const struct task *t)
{
	return t->load.terms != weight_terms(t);
}

/* Whether a task that has waited for long would weigh far more now, as its relatives have left. */
INLINE bool weight_has_risen(const struct task *t)
{
	return weight_flatten(t) > RISE_FACTOR * t->load.weight;
}

INLINE void weight_init(struct task *t)
{
	t->load.weight = NICE_0_WEIGHT << WEIGHT_SHIFT;
	t->load.inverse = USUAL_INVERSE;
}

INLINE void weight_note_run(struct task *t, __u64 ran_ns)
{
	t->load.ran_ns += ran_ns;
}

INLINE void weight_note_wait(struct task *t, __u64 waited_ns)
{
	t->load.waited_ns += waited_ns;
}

INLINE void weight_note_forfeit(struct task *t, __u64 forfeited)
{
	t->load.forfeited = lesser(t->load.forfeited + forfeited,
				   FORFEIT_MAX_RUNS * to_virtual(VIRTUAL_MAX_NS, t->load.inverse));
}

INLINE __u64 weight_forfeited_ns(const struct task *t)
{
	return t->load.forfeited * t->load.weight >> VIRTUAL_SHIFT;
}

/* Whether it has lately left more of its share than it has taken. */
INLINE bool weight_is_light(const struct task *t, __u64 now)
{
	const struct task_load *load = &t->load;

	return load->mean.served_ns + load->other.served_ns + load->ran_ns <=
		       load->mean.forfeited_ns + load->other.forfeited_ns + weight_forfeited_ns(t) +
			       LIGHT_NS ||
	       now > load->weighed_at + LIGHT_AFTER_NS;
}

/* An average over about LOAD_MEMORY_NS, of which the part @kept is the old one. */
INLINE __u64 weight_average(__u64 old, __u64 latest, __u64 kept)
{
	return (old * kept + latest * (ONE - kept)) / ONE;
}

INLINE void weight_measure(struct task *t, __u64 now)
{
	struct task_load *load = &t->load;
	const __u64 elapsed_ns = greater(lesser(excess(now, load->weighed_at), SECOND), 1);
	const __u64 kept = LOAD_MEMORY_NS * ONE / (LOAD_MEMORY_NS + elapsed_ns);
	const __u64 usage = lesser(load->ran_ns * ONE / elapsed_ns, ONE);
	const __u64 runnable = lesser(usage + load->waited_ns * ONE / elapsed_ns, ONE);
	struct averages *mean = &load->mean;

	mean->served_ns = mean->served_ns * kept / ONE + load->ran_ns;
	mean->forfeited_ns = mean->forfeited_ns * kept / ONE + weight_forfeited_ns(t);
	mean->runnable = weight_average(mean->runnable, runnable, kept);
	mean->usage = weight_average(mean->usage, usage, kept);
	load->other.served_ns = load->other.served_ns * kept / ONE;
	load->other.forfeited_ns = load->other.forfeited_ns * kept / ONE;
	load->ran_ns = load->waited_ns = load->forfeited = 0;
	load->weighed_at = now;
}

/*
 * The marginal task takes a CPU at most, which bounds what a task can have been owed in @span_ns.
 * More stems from when a lighter one was marginal, and would make a greedy task seem content.
 */
INLINE void weight_limit_forfeits(struct task_load *load, __u64 span_ns, __u64 scale)
{
	const __u64 owed_ns = span_ns * lesser(scale * ONE / load->inverse, ONE * FULL) / ONE;

	load->mean.forfeited_ns =
		lesser(load->mean.forfeited_ns, excess(owed_ns, load->mean.served_ns));
	load->other.forfeited_ns =
		lesser(load->other.forfeited_ns, excess(owed_ns, load->other.served_ns));
}

/* What a task took, and how long it waited, under other terms says nothing of its activity now. */
INLINE void weight_forget(struct task_load *load)
{
	load->mean = (struct averages){ .runnable = load->mean.usage, .usage = load->mean.usage };
	load->other = load->mean;
	load->forfeited = 0;
}

/* A long run is shown in full while it lasts, and so must not count in the averages of short ones.
 */
INLINE void weight_set_busy(struct task_load *load, bool is_busy)
{
	const struct averages mean = load->mean;

	if (is_busy == load->is_busy)
		return;
	load->mean = load->other;
	load->other = mean;
	load->is_busy = is_busy;
}

/* Without evidence, a busy task is taken to want all that it is owed, and any other nothing. */
INLINE __u64 weight_activity(const struct task_load *load)
{
	const __u64 served_ns = greater(load->mean.served_ns, load->is_busy ? LOAD_DOUBT_NS : 1);
	const __u64 doubt_ns =
		load->is_busy ? 0 : LOAD_DOUBT_NS * (ONE - load->mean.runnable) / ONE;

	return greater(served_ns * FULL / (served_ns + load->mean.forfeited_ns + doubt_ns), 1);
}

INLINE bool weight_is_shown(const struct task *t)
{
	return t->load.shown.activity || t->load.shown_to_vm || t->load.usage_shown_to_vm;
}

/* Where a weight counts once for a VM, it does so also among the other tasks of its cgroup. */
SUBPROG int weight_show(struct task *t NONNULL)
{
	struct vm *vm = vm_of(t);
	struct group *group = env_group(t->facts.group);
	struct load load = { .activity = weight_uncapped_activity(t) };

	t->load.shown_in = t->facts.group;
	t->load.terms = weight_terms(t);
	t->load.own_weight = (__u64)t->facts.nice_weight * ONE;
	if (vm && t->facts.is_vcpu) {
		group_show_one(&t->load.usage_shown_to_vm, t->load.mean.usage, &vm->usage,
			       VM_USAGE_PRECISION);
		t->load.siblings_usage = excess(vm->usage, t->load.usage_shown_to_vm);
	}
	if (vm)
		group_show_one(&t->load.shown_to_vm, t->load.activity, &vm->activity,
			       group_precision(t->load.activity));
	if (vm && settings.share_by == SHARE_BY_VM)
		t->load.own_weight = t->load.own_weight * FULL / greater(vm->activity, FULL);
	if (!group)
		return 0;
	load.tasks = t->load.is_busy ? ONE : greater(t->load.mean.runnable, 1);
	load.usage = t->load.mean.usage;
	load.untried = t->load.is_busy ? ONE - t->load.mean.runnable : 0;
	group_weigh(&load, t->load.own_weight, &t->load.shown, &group->sum);
	return group_show(&t->load.shown, &load, &group->sum);
}

/*
 * For a task that competes for a CPU. Weights mean nothing to the others. @is_busy says that it has
 * been awake for long, or is likely to be.
 */
SUBPROG int weight_update(struct task *t NONNULL, bool is_busy, __u64 now)
{
	const __u64 scale = env_cpu(t->place.cpu)->orders.scale;
	const bool is_changed = weight_is_changed(t);
	const bool is_onset = is_changed || scale * ONSET_FACTOR < t->load.scale;
	const bool is_due = is_onset || now >= t->load.weighed_at + WEIGH_EVERY_NS ||
			    is_busy != t->load.is_busy || t->load.shown_in != t->facts.group;

	if (!is_due && now < t->load.flattened_at + SLOT_NS)
		return 0;
	t->load.scale =
		is_onset ? scale : greater(scale, is_due ? t->load.scale / 2 : t->load.scale);
	if (is_due) {
		const __u64 span_ns =
			LOAD_MEMORY_NS + lesser(excess(now, t->load.weighed_at), SECOND);

		if (is_changed)
			weight_forget(&t->load);
		weight_measure(t, now);
		/* Where nobody waits, the clock may follow another domain's marginal task. */
		if (is_onset || env_domain(t->place.domain)->is_busy)
			weight_limit_forfeits(&t->load, is_onset ? span_ns / ONSET_PART : span_ns,
					      scale);
		weight_set_busy(&t->load, is_busy);
		t->load.activity = weight_activity(&t->load);
	}
	if (is_due || !weight_is_shown(t)) {
		weight_show(t);
		group_propagate(t->facts.group);
	}
	t->load.weight = weight_flatten(t);
	t->load.inverse = (1ULL << (VIRTUAL_SHIFT + INVERSE_SHIFT)) / t->load.weight;
	t->load.flattened_at = now;
	trace(TRACE_WEIGHT, t->tid, t->place.cpu, 0, t->load.weight);
	return 0;
}

SUBPROG int weight_end_long_run(struct task *t NONNULL, __u64 now)
{
	weight_measure(t, now);
	weight_set_busy(&t->load, false);
	t->load.activity = weight_activity(&t->load);
	return 0;
}

/* A vCPU keeps its load while it waits for a sibling, and may turn out to have slept for long. */
INLINE void weight_wake(struct task *t, __u64 now)
{
	t->load.awaits_siblings =
		t->place.is_woken_by_sibling && now < t->place.last_ran_at + 2 * WEIGH_EVERY_NS;
	if (t->load.is_busy && !weight_is_shown(t))
		weight_end_long_run(t, t->place.last_ran_at);
}

/* A task with a shown load falls asleep. It joins its CPU's sleepers, at most once in a period. */
SUBPROG int weight_sleep(struct task *t NONNULL, __u64 now)
{
	struct sleepers *sleepers = &env_cpu(t->place.cpu)->own.sleepers;

	const bool ends_run = t->load.is_busy && !t->load.awaits_siblings;

	if (!ends_run && now < t->load.listed_at + WEIGH_EVERY_NS)
		return 0;
	if (ends_run || !is_contended(t->place.cpu) ||
	    sleepers->tail - sleepers->head == NR_SLEEPERS) {
		if (t->load.is_busy)
			weight_end_long_run(t, now);
		t->load.flattened_at = 0;
		return weight_withdraw(t);
	}
	sleepers->ring[bounded(sleepers->tail++, NR_SLEEPERS)] = (struct sleeper){ now, t->tid };
	t->load.listed_at = now;
	return 0;
}

/* When a CPU has to look at its oldest sleeper, or 0. */
INLINE __u64 weight_next_expiry(const struct sleepers *sleepers)
{
	return sleepers->head == sleepers->tail
		       ? 0
		       : sleepers->ring[bounded(sleepers->head, NR_SLEEPERS)].listed_at +
				 2 * WEIGH_EVERY_NS;
}

/*
 * Withdraws those that have not listed themselves again. It looks at NR_SLEEPERS at most. A CPU
 * that is about to idle sets an alarm for the rest.
 */
SUBPROG int weight_tend_sleepers(__u32 cpu, bool will_idle, __u64 now)
{
	struct sleepers *sleepers = &env_cpu(cpu)->own.sleepers;
	__u32 n;

	for_range(n, 0, weight_next_expiry(sleepers) > now ? 0 : NR_SLEEPERS) {
		const struct sleeper *oldest =
			&sleepers->ring[bounded(sleepers->head, NR_SLEEPERS)];
		struct task *t;

		if (weight_next_expiry(sleepers) - 1 >= now)
			break;
		sleepers->head++;
		t = env_task(oldest->tid);
		if (t && t->place.state == TASK_ASLEEP && t->load.listed_at == oldest->listed_at)
			weight_withdraw(t);
	}
	if (will_idle && weight_next_expiry(sleepers))
		timer_choose_by(cpu, weight_next_expiry(sleepers), now);
	return 0;
}
