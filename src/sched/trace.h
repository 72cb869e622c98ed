/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells of the scheduler's decisions, where each is made. Whether to do so is fixed at load, so the
 * verifier otherwise drops all of this. Tracing changes no decision.
 */
#pragma once

#include "sched/vtime.h"

/* The arguments are not even worked out, unless there is a trace. */
#define trace(kind, tid, cpu, detail, value) \
	(settings.traces ? trace_emit(kind, tid, cpu, detail, value) : 0)

/* It calls nothing of ours, since consider() leaves only one of an old kernel's eight frames. */
SUBPROG int trace_emit(__u32 kind, __u32 tid, __u32 cpu, __u32 detail, __u64 value)
{
	struct trace_event *event = env_trace_reserve();

	if (!event)
		return 0;
	event->at = env_now();
	event->value = value;
	event->tid = tid;
	event->cpu = cpu;
	event->kind = kind;
	event->detail = detail;
	env_trace_submit(event);
	return 0;
}

INLINE __u32 pid_of(__u64 key)
{
	const struct vm *vm = key ? env_vm(key) : NULL;

	return vm ? vm->pid : 0;
}

INLINE void trace_thread(const struct task *t)
{
	trace(TRACE_THREAD, t->tid, t->facts.is_vcpu ? t->facts.vcpu_index + 1 : 0, 0,
	      pid_of(t->facts.vm));
}

/* What has given @rank its lead over a lower one. */
INLINE enum rule rule_of_rank(__s64 rank)
{
	_Static_assert(RULE_PROMPT - RULE_OVERDUE == PROMPT - OVERDUE, "a rule for each class");

	if (class_of(rank) < FILLER)
		return RULE_OVERDUE + class_of(rank);
	return rank < rank_in(FILLER, FIRST / 4) ? RULE_RESERVED : RULE_SHARE;
}

/* Why a task's @rank is no match for @winner. */
INLINE enum rule rule_of_defeat(const struct task *t, __s64 rank, __s64 winner)
{
	if (t->urgency.yielded)
		return RULE_YIELDED;
	if (class_of(rank) == FILLER && rank - (__s64)t->fair.penalty < winner)
		return RULE_GAPS;
	return rule_of_rank(winner);
}

/* A CPU does not take a task that waits in the queue of @from. */
#define trace_refusal(tid, from, cpu, rule, winner) \
	trace((from) == (cpu) ? TRACE_REFUSED : TRACE_PASSED_OVER, tid, cpu, rule, winner)
