// SPDX-License-Identifier: GPL-2.0-only
/*
 * For kernels on which core scheduling hangs under sched_ext: ends the scheduler when a cookie is
 * asked for, and holds the caller until it has gone. docs/internals.md has the argument.
 */
#include "bpf/cookies.h"

char LICENSE[] SEC("license") = "GPL";

#define MAX_LOOPS (1 << 23)

/* For the daemon. */
__u64 nr_refused SEC(".data");
__u32 last_refused SEC(".data");

/* A scheduler that is still looking for cookies is sent away, and so need not be waited for. */
INLINE bool is_present(void)
{
	__u64 *state = scheduler_presence();

	return state && __sync_val_compare_and_swap(state, LOOKING, ABSENT) == PRESENT;
}

INLINE __u32 end_scheduler(void)
{
	static char message[] SEC(".data") = "pid %llu makes a core scheduling cookie";
	unsigned long long pid = bpf_get_current_pid_tgid() >> 32;

	scx_bpf_exit_bstr(EXIT_FOR_COOKIE, message, &pid, sizeof(pid));
	return pid;
}

INLINE bool is_over(void)
{
	return !is_present() || is_dying(bpf_get_current_task_btf());
}

/*
 * BPF cannot sleep, but a read of another process's memory offers the CPU to others, also where the
 * kernel is not preemptible. The caller has no say in the memory of pid 1.
 */
static long wait_once(__u32 index, void *context)
{
	struct task_struct *init = bpf_task_from_pid(1);
	char byte;

	if (init) {
		bpf_copy_from_user_task(&byte, 1, (void *)BPF_CORE_READ(init, mm, arg_start), init,
					0);
		bpf_task_release(init);
	}
	return is_over();
}

static long wait_long(__u32 index, void *context)
{
	bpf_loop(MAX_LOOPS, wait_once, NULL, 0);
	return is_over();
}

/* The scheduler may be back by the time that the caller goes on, but then has seen it, and left. */
INLINE int hold(__u32 option, __u32 command)
{
	if (!makes_cookie(option, command))
		return 0;
	if (!is_over()) {
		end_scheduler();
		bpf_loop(MAX_LOOPS, wait_long, NULL, 0);
	}
	/* One that has been killed is let go early, and so must not get that far. */
	return is_dying(bpf_get_current_task_btf()) ? -EINTR : 0;
}

SEC("lsm.s/task_prctl")
int BPF_PROG(lsm_holds, int option, unsigned long command)
{
	return hold(option, command);
}

/*
 * The kernel skips a tracing program while another task is inside it on the same CPU. So each of
 * these holds one caller for each CPU, and leaves the next caller to the next of them.
 */
#define CALL_HOLDER(name, function, first, second)                                    \
	SEC("fmod_ret.s/" #function)                                                  \
	int BPF_PROG(name, void *registers)                                           \
	{                                                                             \
		const struct pt_regs___any *regs = registers;                         \
                                                                                      \
		return hold(BPF_CORE_READ(regs, first), BPF_CORE_READ(regs, second)); \
	}

CALL_HOLDER(call_holds_1, __x64_sys_prctl, di, si)
CALL_HOLDER(call_holds_2, __x64_sys_prctl, di, si)
CALL_HOLDER(call_holds_3, __x64_sys_prctl, di, si)
CALL_HOLDER(call_holds_4, __x64_sys_prctl, di, si)
CALL_HOLDER(call_holds_ia32, __ia32_sys_prctl, bx, cx)

/*
 * For a caller that has got past all of those. This hook may not sleep, so it cannot hold the
 * caller. For the same reason it is never skipped, unless the kernel preempts its own code.
 */
SEC("fmod_ret/security_task_prctl")
int BPF_PROG(call_refuses, int option, unsigned long command)
{
	if (!makes_cookie(option, command) || !is_present())
		return 0;
	last_refused = end_scheduler();
	__sync_fetch_and_add(&nr_refused, 1);
	return -EAGAIN;
}

SEC("syscall")
int cookies_exist(void *context)
{
	return is_core_scheduled(bpf_get_current_task_btf());
}
