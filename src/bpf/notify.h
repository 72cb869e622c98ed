/* SPDX-License-Identifier: GPL-2.0-only */
/* What the scheduler tells the daemon. It never waits for an answer. */
#pragma once

#include "env.h"

struct exit_record exit_record SEC(".data");
bool overflows[NR_OVERFLOWS] SEC(".data");
bool knows_kvm SEC(".data");
bool knows_kvm_intel SEC(".data");
bool saw_cookie SEC(".data");
__u64 nr_vms SEC(".data");
__u64 vms_serial SEC(".data");

/* Says that a VM or a vCPU has come or gone. The daemon sees that at its next poll. */
INLINE void notify_quietly(void)
{
	__sync_fetch_and_add(&vms_serial, 1);
}

/* The same, and wakes the daemon. */
INLINE void notify(void)
{
	notify_quietly();
	env_wake_daemon();
}

INLINE void notify_overflow(enum overflow overflow)
{
	overflows[overflow] = true;
}

INLINE void notify_exit(const struct scx_exit_info *info)
{
	bpf_probe_read_kernel_str(exit_record.reason, sizeof(exit_record.reason), info->reason);
	bpf_probe_read_kernel_str(exit_record.message, sizeof(exit_record.message), info->msg);
	bpf_probe_read_kernel_str(exit_record.dump, sizeof(exit_record.dump), info->dump);
	exit_record.code = info->exit_code;
	__sync_lock_test_and_set(&exit_record.kind, info->kind);
	notify();
}
