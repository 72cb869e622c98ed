/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel functions that we call, under one name each whatever the kernel calls them. */
#pragma once

#include "bpf/kernel.h"

struct task_struct *bpf_task_from_pid(__s32 pid) __ksym;
void bpf_task_release(struct task_struct *p) __ksym;
bool bpf_cpumask_test_cpu(__u32 cpu, const struct cpumask *mask) __ksym;
bool bpf_cpumask_intersects(const struct cpumask *a, const struct cpumask *b) __ksym;

__s32 scx_bpf_create_dsq(__u64 dsq, __s32 node) __ksym;
__s32 scx_bpf_dsq_nr_queued(__u64 dsq) __ksym;
void scx_bpf_kick_cpu(__s32 cpu, __u64 flags) __ksym;
__u32 scx_bpf_nr_cpu_ids(void) __ksym;
__s32 scx_bpf_select_cpu_dfl(struct task_struct *p, __s32 prev, __u64 flags, bool *idle) __ksym;
bool scx_bpf_test_and_clear_cpu_idle(__s32 cpu) __ksym;
const struct cpumask *scx_bpf_get_idle_cpumask(void) __ksym;
const struct cpumask *scx_bpf_get_idle_smtmask(void) __ksym;
void scx_bpf_put_idle_cpumask(const struct cpumask *mask) __ksym;
__u32 scx_bpf_cpuperf_cap(__s32 cpu) __ksym;
__u32 scx_bpf_cpuperf_cur(__s32 cpu) __ksym;
void scx_bpf_cpuperf_set(__s32 cpu, __u32 target) __ksym;
int bpf_iter_scx_dsq_new(struct bpf_iter_scx_dsq *it, __u64 dsq, __u64 flags) __ksym;
struct task_struct *bpf_iter_scx_dsq_next(struct bpf_iter_scx_dsq *it) __ksym;
void bpf_iter_scx_dsq_destroy(struct bpf_iter_scx_dsq *it) __ksym;

/* Since 6.13. */
void scx_bpf_dsq_insert(struct task_struct *p, __u64 dsq, __u64 slice, __u64 flags) __ksym __weak;
void scx_bpf_dsq_insert_vtime(struct task_struct *p, __u64 dsq, __u64 slice, __u64 key,
			      __u64 flags) __ksym __weak;
bool scx_bpf_dsq_move_to_local(__u64 dsq) __ksym __weak;
bool scx_bpf_dsq_move(struct bpf_iter_scx_dsq *it, struct task_struct *p, __u64 dsq,
		      __u64 flags) __ksym __weak;
bool scx_bpf_dsq_move_vtime(struct bpf_iter_scx_dsq *it, struct task_struct *p, __u64 dsq,
			    __u64 flags) __ksym __weak;
void scx_bpf_dsq_move_set_vtime(struct bpf_iter_scx_dsq *it, __u64 key) __ksym __weak;

/* The same in 6.12. */
typeof(scx_bpf_dsq_insert) scx_bpf_dispatch __ksym __weak;
typeof(scx_bpf_dsq_insert_vtime) scx_bpf_dispatch_vtime __ksym __weak;
typeof(scx_bpf_dsq_move_to_local) scx_bpf_consume __ksym __weak;
typeof(scx_bpf_dsq_move) scx_bpf_dispatch_from_dsq __ksym __weak;
typeof(scx_bpf_dsq_move_vtime) scx_bpf_dispatch_vtime_from_dsq __ksym __weak;
typeof(scx_bpf_dsq_move_set_vtime) scx_bpf_dispatch_from_dsq_set_vtime __ksym __weak;

#define RENAMED(new, old, ...) (bpf_ksym_exists(new) ? (new)(__VA_ARGS__) : (old)(__VA_ARGS__))

#define scx_bpf_dsq_insert(...) RENAMED(scx_bpf_dsq_insert, scx_bpf_dispatch, __VA_ARGS__)
#define scx_bpf_dsq_insert_vtime(...) \
	RENAMED(scx_bpf_dsq_insert_vtime, scx_bpf_dispatch_vtime, __VA_ARGS__)
#define scx_bpf_dsq_move_to_local(...) \
	RENAMED(scx_bpf_dsq_move_to_local, scx_bpf_consume, __VA_ARGS__)
#define scx_bpf_dsq_move(...) RENAMED(scx_bpf_dsq_move, scx_bpf_dispatch_from_dsq, __VA_ARGS__)
#define scx_bpf_dsq_move_vtime(...) \
	RENAMED(scx_bpf_dsq_move_vtime, scx_bpf_dispatch_vtime_from_dsq, __VA_ARGS__)
#define scx_bpf_dsq_move_set_vtime(...) \
	RENAMED(scx_bpf_dsq_move_set_vtime, scx_bpf_dispatch_from_dsq_set_vtime, __VA_ARGS__)

/* Since 6.19, which deprecates writing the slice directly. */
bool scx_bpf_task_set_slice(struct task_struct *p, __u64 slice) __ksym __weak;

static __always_inline void set_slice(struct task_struct *p, __u64 slice_ns)
{
	if (bpf_ksym_exists(scx_bpf_task_set_slice))
		scx_bpf_task_set_slice(p, slice_ns);
	else
		p->scx.slice = slice_ns;
}

/*
 * No other CPU can reach a task in a local queue. Where the kernel can, it enqueues the task again
 * if a real-time one gets there first.
 */
#define ENQ_OR_HAND_BACK \
	(bpf_core_enum_value_exists(enum scx_enq_flags, SCX_ENQ_IMMED) ? ENQ(IMMED) : 0)

/* Declares p. Inside the loop, QUEUE_CURSOR is what the move functions ask for. */
#define for_each_queued(p, dsq)                                                                 \
	for (struct bpf_iter_scx_dsq cursor __attribute__((cleanup(bpf_iter_scx_dsq_destroy))), \
	     *opened = (bpf_iter_scx_dsq_new(&cursor, dsq, 0), &cursor);                        \
	     opened; opened = NULL)                                                             \
		for (struct task_struct * p; (p = bpf_iter_scx_dsq_next(&cursor));)
#define QUEUE_CURSOR (&cursor)

/* Makes a CPU choose again. Its task keeps the rest of its turn unless something beats it. */
static __always_inline void reconsider(__u32 cpu)
{
	scx_bpf_kick_cpu((__s32)cpu, KICK(PREEMPT));
}
