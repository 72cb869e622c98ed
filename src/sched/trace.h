/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells of the scheduler's decisions, where each is made. Whether to do so is fixed at load, so the
 * verifier otherwise drops all of this. Tracing changes no decision.
 */
#pragma once

#include "sched/lookup.h"

/* The arguments are not even worked out, unless there is a trace. */
#define trace(kind, tid, cpu, detail, value) \
	(settings.traces ? trace_emit(kind, tid, cpu, detail, value) : 0)

/* It calls nothing of ours, since kernels before 7.0 allow only eight frames. */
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

INLINE __u32 trace_pid_of(__u64 key)
{
	const struct vm *vm = key ? env_vm(key) : NULL;

	return vm ? vm->pid : 0;
}

INLINE void trace_thread(const struct task *t)
{
	trace(TRACE_THREAD, t->tid, t->facts.is_vcpu ? t->facts.vcpu_index + 1 : 0, 0,
	      trace_pid_of(t->facts.vm));
}

/* A CPU does not take a task that waits in the queue of @from. */
#define trace_refusal(tid, from, cpu, rule, winner) \
	trace((from) == (cpu) ? TRACE_REFUSED : TRACE_PASSED_OVER, tid, cpu, rule, winner)
