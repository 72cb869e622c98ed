/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's types, with only the members that we use. libbpf finds each member's offset in
 * the running kernel, so the build depends on no kernel at all.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* User-space ABI. <linux/bpf.h> is as old as the build machine, and would clash if it is not. */
enum {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_RINGBUF = 27,
	BPF_MAP_TYPE_TASK_STORAGE = 29,
};

#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE (1 << 10)
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1
#define BPF_F_TIMER_ABS 1
#define BPF_F_TIMER_CPU_PIN 2
#define BPF_RB_NO_WAKEUP 1
#define CLOCK_MONOTONIC 1
#define SIGKILL 9
#define EINTR 4
#define E2BIG 7
#define EAGAIN 11
#define ENOMEM 12
#define EBUSY 16
#define SCHED_BATCH 3
#define SCHED_IDLE 5

/* libbpf 1.4 lacks it. */
#ifndef __uptr
#define __uptr __attribute__((btf_type_tag("uptr")))
#endif

struct bpf_spin_lock {
	__u32 val;
};

struct bpf_timer {
	__u64 opaque[2];
} __attribute__((aligned(8)));

struct bpf_iter_num {
	__u64 opaque[1];
} __attribute__((aligned(8)));

struct bpf_iter_scx_dsq {
	__u64 opaque[6];
} __attribute__((aligned(8)));

struct bpf_iter_task {
	__u64 opaque[3];
} __attribute__((aligned(8)));

struct bpf_task_work {
	__u64 opaque;
} __attribute__((aligned(8)));

/* Macros have no BTF. */
#define PF_VCPU 0x00000001
#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define SIGNAL_GROUP_EXIT 0x00000004
#define MAX_RT_PRIO 100
#define NICE_0_PRIO 120
#define SCHED_LOAD_SHIFT 10
#define RUNTIME_INF (~0ULL)

/* Enumerators are looked up by name at load; the values here mean nothing. */
enum scx_dsq_id_flags {
	SCX_DSQ_LOCAL = 1ULL << 63
};
enum scx_enq_flags {
	SCX_ENQ_WAKEUP,
	SCX_ENQ_LAST,
	SCX_ENQ_REENQ,
	SCX_ENQ_IMMED,
	SCX_ENQ_PREEMPT = 1ULL << 63
};
enum scx_kick_flags {
	SCX_KICK_IDLE,
	SCX_KICK_PREEMPT
};
enum scx_wake_flags {
	SCX_WAKE_SYNC
};
enum scx_deq_flags {
	SCX_DEQ_SLEEP = 1ULL << 63
};
enum cgroup_subsys_id {
	cpuset_cgrp_id,
	cpu_cgrp_id
};
enum scx_rq_flags {
	SCX_RQ_IN_BALANCE
};
enum scx_ent_flags {
	SCX_TASK_QUEUED
};

#define DSQ_LOCAL bpf_core_enum_value(enum scx_dsq_id_flags, SCX_DSQ_LOCAL)
#define ENQ(flag) bpf_core_enum_value(enum scx_enq_flags, SCX_ENQ_##flag)
#define DEQ(flag) bpf_core_enum_value(enum scx_deq_flags, SCX_DEQ_##flag)
#define KICK(flag) bpf_core_enum_value(enum scx_kick_flags, SCX_KICK_##flag)
#define WAKE(flag) bpf_core_enum_value(enum scx_wake_flags, SCX_WAKE_##flag)
#define RQ(flag) bpf_core_enum_value(enum scx_rq_flags, SCX_RQ_##flag)
#define TASK_QUEUED bpf_core_enum_value(enum scx_ent_flags, SCX_TASK_QUEUED)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cpumask {
	unsigned long bits[1];
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	int id;
	__u64 serial_nr;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_subsys_state *subsys[1];
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct cpuset {
	struct cpumask effective_cpus[1];
};

struct cpuset___offstack {
	struct cpumask *effective_cpus;
};

struct bpf_map {
	__u32 id;
};

struct autogroup {
	unsigned long id;
};

struct bpf_task_work_ctx {
	int state;
};

struct pt_regs___any {
	unsigned long orig_ax, di, si, dx, bx, cx;
	int syscallno;
	__u64 orig_x0, regs[2];
};

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
	__u64 burst;
};

struct task_group {
	struct cgroup_subsys_state css;
	unsigned long shares;
	struct task_group *parent;
	struct autogroup *autogroup;
	struct cfs_bandwidth cfs_bandwidth;
};

struct scx_rq {
	__u32 flags;
};

struct rq {
	struct scx_rq scx;
	unsigned int core_enabled;
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
	__u64 sum_exec_runtime;
};

struct sched_ext_entity {
	__u32 flags;
	__u64 slice;
	__u64 dsq_vtime;
};

struct thread_info {
	__u32 cpu;
};

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct {
	unsigned int flags;
};

struct mm_struct {
	unsigned long arg_start;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int flags;
	int prio;
	int static_prio;
	unsigned int policy;
	struct sched_entity se;
	struct sched_ext_entity scx;
	unsigned long core_cookie;
	struct css_set *cgroups;
	struct task_group *sched_task_group;
	struct hlist_head preempt_notifiers;
	int nr_cpus_allowed;
	const struct cpumask *cpus_ptr;
	struct cpumask cpus_mask;
	unsigned short migration_disabled;
	struct mm_struct *mm;
	int pid;
	int tgid;
	char comm[16];
	struct signal_struct *signal;
	struct sigpending pending;
};

struct scx_exit_info {
	enum scx_exit_kind {
		SCX_EXIT_NONE
	} kind;
	__s64 exit_code;
	const char *reason;
	char *msg;
	char *dump;
};

struct scx_init_task_args {
	bool fork;
};

#pragma clang attribute pop

struct scx_dump_ctx;
struct scx_exit_task_args;

/* libbpf matches these members to the kernel's by name. */
struct sched_ext_ops {
	__s32 (*select_cpu)(struct task_struct *p, __s32 prev_cpu, __u64 wake_flags);
	void (*enqueue)(struct task_struct *p, __u64 enq_flags);
	void (*dispatch)(__s32 cpu, struct task_struct *prev);
	void (*tick)(struct task_struct *p);
	bool (*core_sched_before)(struct task_struct *a, struct task_struct *b);
	void (*running)(struct task_struct *p);
	void (*stopping)(struct task_struct *p, bool runnable);
	void (*quiescent)(struct task_struct *p, __u64 deq_flags);
	void (*update_idle)(__s32 cpu, bool idle);
	bool (*yield)(struct task_struct *from, struct task_struct *to);
	void (*set_cpumask)(struct task_struct *p, const struct cpumask *mask);
	void (*enable)(struct task_struct *p);
	void (*disable)(struct task_struct *p);
	void (*dump_cpu)(struct scx_dump_ctx *context, __s32 cpu, bool idle);
	__s32 (*init_task)(struct task_struct *p, struct scx_init_task_args *args);
	void (*exit_task)(struct task_struct *p, struct scx_exit_task_args *args);
	void (*cgroup_exit)(struct cgroup *cgroup);
	__s32 (*init)(void);
	void (*exit)(struct scx_exit_info *info);
	__u64 flags;
	__u32 timeout_ms;
	__u32 exit_dump_len;
	__u64 hotplug_seq;
	char name[128];
};
