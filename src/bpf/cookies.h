/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The scheduler's side of the guards against core scheduling. docs/internals.md has the arguments.
 *
 * It moves no task while core scheduling is on, and exits instead. From Linux 6.19, that is enough.
 *
 * Older kernels move tasks themselves as a scheduler comes and goes, so there guard.bpf.c keeps
 * cookies and the scheduler apart. The scheduler says that it is looking, and then looks for
 * cookies and for calls that may make one. Such a call shows in the caller's registers before the
 * hook reads the scheduler's presence. So at least one sees the other.
 */
#pragma once

#include "bpf/compat.h"
#include "sched/records.h"

#define PR_SCHED_CORE 62
#define PR_SCHED_CORE_CREATE 1
#define NR_PRCTL_X86_64 157
#define NR_PRCTL_ARM64 167
#define NR_PRCTL_32 172 /* for the 32-bit programs of both */
#define X32_SYSCALL_BIT 0x40000000
#define ALL_THREADS 1

enum presence {
	ABSENT,
	LOOKING,
	PRESENT,
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64);
	__uint(max_entries, 1);
} presence SEC(".maps");

static __always_inline __u64 *scheduler_presence(void)
{
	const __u32 first = 0;

	return bpf_map_lookup_elem(&presence, &first);
}

static __always_inline bool makes_cookie(__u32 option, __u32 command)
{
	return option == PR_SCHED_CORE && command == PR_SCHED_CORE_CREATE;
}

/* It errs only to the safe side: the registers stay until the task next enters the kernel. */
static __always_inline bool may_be_making_cookie(struct task_struct *p)
{
	const struct pt_regs___any *regs = (void *)bpf_task_pt_regs(p);
	__u32 call;

	if (!bpf_core_field_exists(regs->orig_ax)) {
		call = BPF_CORE_READ(regs, syscallno);
		return (call == NR_PRCTL_ARM64 || call == NR_PRCTL_32) &&
		       makes_cookie(BPF_CORE_READ(regs, orig_x0), BPF_CORE_READ(regs, regs[1]));
	}
	call = BPF_CORE_READ(regs, orig_ax) & ~X32_SYSCALL_BIT;
	if (call == NR_PRCTL_32)
		return makes_cookie(BPF_CORE_READ(regs, bx), BPF_CORE_READ(regs, cx));
	return call == NR_PRCTL_X86_64 &&
	       makes_cookie(BPF_CORE_READ(regs, di), BPF_CORE_READ(regs, si));
}

/* The fair class keeps this up to date for the tasks of every class. */
static __always_inline struct rq *rq_of(struct task_struct *p)
{
	return p->se.cfs_rq->rq;
}

/* Whether the CPU that a task is on does core scheduling, as all do while any cookie exists. */
static __always_inline bool is_core_scheduled(struct task_struct *p)
{
	return rq_of(p)->core_enabled;
}

/*
 * Whether ops.dispatch may move a task. If not, the scheduler ends; the kernel's thread for that is
 * real-time, and needs no dispatch. The answer holds until the move lets go of the run queue's
 * lock, since switching core scheduling on takes that lock.
 *
 * If core scheduling has come and gone during an earlier move, a sibling that chose for this CPU
 * has cleared its mark of balancing. A move would then take the lock a second time.
 */
__attribute__((noinline)) bool guard_move(void)
{
	static char message[] SEC(".data") = "a core scheduling cookie has been made";
	struct rq *rq = rq_of(bpf_get_current_task_btf());
	unsigned long long unused = 0;

	if (!rq->core_enabled && rq->scx.flags & RQ(IN_BALANCE))
		return true;
	scx_bpf_exit_bstr(EXIT_FOR_COOKIE, message, &unused, 0);
	return false;
}

/* With @makers, looks for those. Otherwise it asks each CPU, through its kernel threads. */
static __always_inline bool find_cookie(bool makers)
{
	struct task_struct *p;
	bool found = false;

	bpf_rcu_read_lock();
	bpf_for_each(task, p, NULL, ALL_THREADS) {
		found = makers ? may_be_making_cookie(p) : is_core_scheduled(p);
		if (found)
			break;
	}
	bpf_rcu_read_unlock();
	return found;
}

/* For ops.exit, which the kernel calls once sched_ext has no task and no CPU any more. */
static __always_inline void guard_leave(void)
{
	__u64 *state = scheduler_presence();

	if (state)
		__sync_lock_test_and_set(state, ABSENT);
}

/*
 * For ops.init. A maker that has finished by the first look is found by the second, and one that
 * comes meanwhile sets the scheduler back to absent.
 */
static __always_inline bool guard_enter(void)
{
	__u64 *state = scheduler_presence();

	if (!state)
		return false;
	__sync_lock_test_and_set(state, LOOKING);
	if (!find_cookie(true) && !find_cookie(false) &&
	    __sync_val_compare_and_swap(state, LOOKING, PRESENT) == LOOKING)
		return true;
	guard_leave();
	return false;
}
