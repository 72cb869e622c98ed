/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Creates our record of a task. The kernel's allocator for those never reclaims memory, and gives
 * up on a contended lock, so it can fail on a host with memory to spare. The task then runs in
 * turn with whatever has its CPU, and gets its record when it next gets a CPU.
 */
#pragma once

#include "bpf/identity.h"
#include "sched/sched.h"

#define STORAGE_TRIES 3
/* A task without a record obeys no weight and no quota, so we make way for the default scheduler.
 */
#define STORAGE_PATIENCE_NS SECOND
/* Only a pause ends a run of failures. A success may be another task's, on a record just freed. */
#define STORAGE_PAUSE_NS (100 * MSEC)

__u64 nr_late_tasks SEC(".data");
__u64 storage_fails_since SEC(".data");
__u64 storage_failed_at SEC(".data");

INLINE void read_affinity(struct task_struct *p, struct task *t)
{
	bpf_probe_read_kernel(&t->facts.cpus, 8 * lesser(nr_cpu_words(), CPU_WORDS), &p->cpus_mask);
	place_affinity_changed(t);
}

INLINE struct thread *storage_allocate(struct task_struct *p)
{
	return bpf_task_storage_get(&threads, p, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

INLINE void storage_fill(struct task_struct *p, struct thread *thread, __u64 now)
{
	thread->task.tid = p->pid;
	sched_init_task(&thread->task, now);
	/* A vCPU that halted before we loaded may not run for a long time. */
	vcpu_recognise(p, thread, now);
}

/* For a task that becomes ours. Its affinity may have changed unseen until now. */
INLINE void storage_enable(struct task_struct *p, struct thread *thread, __u64 now)
{
	read_affinity(p, &thread->task);
	thread->task.fair.exec_mark = p->se.sum_exec_runtime;
	task_refresh(p, thread, now);
}

/* For ops.init_task. */
INLINE void storage_create_early(struct task_struct *p, __u64 now)
{
	struct thread *thread = NULL;

	for (int tries = 0; !thread && tries < STORAGE_TRIES; tries++)
		thread = storage_allocate(p);
	if (thread)
		storage_fill(p, thread, now);
	else
		__sync_fetch_and_add(&nr_late_tasks, 1);
}

/*
 * For ops.running, which never comes in an interrupt as ops.enqueue does. There, an allocation
 * above memory.high would wake a worker while the run queue's lock is held.
 */
INLINE struct thread *storage_create_late(struct task_struct *p, __u64 now)
{
	static char message[] SEC(".data") =
		"for a second, there has been no memory for a task's record";
	struct thread *thread = storage_allocate(p);
	unsigned long long unused = 0;

	if (thread) {
		storage_fill(p, thread, now);
		storage_enable(p, thread, now);
		return thread;
	}
	if (now > storage_failed_at + STORAGE_PAUSE_NS)
		storage_fails_since = now;
	storage_failed_at = now;
	if (now > storage_fails_since + STORAGE_PATIENCE_NS)
		scx_bpf_error_bstr(message, &unused, 0);
	return NULL;
}
