/* SPDX-License-Identifier: GPL-2.0-only */
/* The core's environment on sched_ext. The scheduler and the probes share these maps. */
#pragma once

#include "bpf/cookies.h"
#include "bpf/kvm.h"
#include "sched/state.h"

/* A global function is verified once, not once for each path that leads to it. */
#define SUBPROG __attribute__((noinline))
#define NONNULL __arg_nonnull

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

/* A task as the kernel has it. */
struct thread {
	struct task task;
	__u64 task_group;
	struct freshness read;
	__u64 notifier;
	__u64 kvm_vcpu;
	__u32 nr_stop_alarms;
	__u8 nr_refreshes;
	bool has_stop_work;
};

struct timer {
	struct bpf_timer timer;
};

struct pinned_page {
	struct hint_page __uptr *page;
};

/* Autogroups have ids of their own, and get the records after those of cgroups. */
#define MAX_AUTOGROUPS 8192

#define MAP(name, kind, key_type, value_type, size, flags) \
	struct {                                           \
		__uint(type, BPF_MAP_TYPE_##kind);         \
		__type(key, key_type);                     \
		__type(value, value_type);                 \
		__uint(max_entries, size);                 \
		__uint(map_flags, flags);                  \
	} name SEC(".maps")

const volatile struct settings settings;
struct hint_reader reader SEC(".data");
/* The daemon raises it after it has changed any process's terms, nodes or hint page. */
__u32 terms_serial SEC(".data");
bool has_service_floors SEC(".data");

/* All of .bss, which is shared like a map. Unlike a map's entries, these need no lookup. */
struct {
	struct cpu cpus[MAX_CPUS];
	struct idle_set idle_sets[MAX_CPUS]; /* by the first CPU of a cache */
	struct domain domains[MAX_DOMAINS];
	struct host host;
	__u64 nr_lost_events;
} hot;

/* Only an array that can be mapped starts on a cache line. The daemon sizes the plans. */
MAP(groups, ARRAY, __u32, struct group, MAX_GROUPS + MAX_AUTOGROUPS, BPF_F_MMAPABLE);
MAP(plans, ARRAY, __u32, struct plan, 1, 0);
MAP(timers, ARRAY, __u32, struct timer, MAX_TIMERS, 0);
MAP(alarms, ARRAY, __u32, struct timer, MAX_CPUS, 0);
MAP(threads, TASK_STORAGE, int, struct thread, 0, BPF_F_NO_PREALLOC);
/* By the address of the struct kvm. */
MAP(vms, HASH, __u64, struct vm, MAX_VMS, BPF_F_NO_PREALLOC);
MAP(vcpus, HASH, struct vcpu_key, struct vcpu, 64 * MAX_VMS, BPF_F_NO_PREALLOC);
MAP(buckets, HASH, __u32, struct bucket, MAX_GROUPS, BPF_F_NO_PREALLOC);
/* By the id of a cgroup in the unified hierarchy. The daemon makes the entries. */
MAP(service_floors, HASH, __u64, struct floor, MAX_SERVICES, BPF_F_NO_PREALLOC);
/*
 * The kernel pins these for us since 6.13: by the VMM on a host, by the daemon in a guest. The map
 * exists only if we have a role, and nothing else refers to it.
 */
MAP(hint_pages, TASK_STORAGE, int, struct pinned_page, 0, BPF_F_NO_PREALLOC);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536); /* a whole page on any architecture */
} doorbell SEC(".maps");

/* It exists only for a trace. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, TRACE_RING_BYTES);
} trace_ring SEC(".maps");

/* Keeps the compiler from moving a bound to where the verifier does not see it. */
INLINE __u64 bounded(__u64 index, __u64 power_of_two)
{
	barrier_var(index);
	return index & (power_of_two - 1);
}

#define for_range bpf_for
#define env_now bpf_ktime_get_ns
#define env_add __sync_fetch_and_add
#define env_and __sync_fetch_and_and
#define env_or __sync_fetch_and_or
#define env_exchange __sync_lock_test_and_set
#define env_this_cpu bpf_get_smp_processor_id
#define env_check_transition(t, state)

INLINE struct cpu *env_cpu(__u32 cpu)
{
	return &hot.cpus[bounded(cpu, MAX_CPUS)];
}

INLINE struct idle_set *env_idle_set(__u32 cache)
{
	return &hot.idle_sets[bounded(cache, MAX_CPUS)];
}

INLINE struct domain *env_domain(__u32 domain)
{
	return &hot.domains[bounded(domain, MAX_DOMAINS)];
}

INLINE struct host *env_host(void)
{
	return &hot.host;
}

INLINE struct plan *env_plan(__u32 domain)
{
	return bpf_map_lookup_elem(&plans, &domain);
}

INLINE struct group *env_group(__u32 id)
{
	return id ? bpf_map_lookup_elem(&groups, &id) : NULL;
}

INLINE struct bucket *env_bucket(__u32 id)
{
	return bpf_map_lookup_elem(&buckets, &id);
}

INLINE struct floor *env_service_floor(__u64 id)
{
	return bpf_map_lookup_elem(&service_floors, &id);
}

INLINE struct vm *env_vm(__u64 key)
{
	return bpf_map_lookup_elem(&vms, &key);
}

INLINE struct vcpu *env_vcpu(__u64 vm, __u32 id)
{
	struct vcpu_key key = { vm, id };

	return bpf_map_lookup_elem(&vcpus, &key);
}

INLINE struct thread *thread_of(struct task_struct *p)
{
	return bpf_task_storage_get(&threads, p, NULL, 0);
}

INLINE struct task *task_of(struct task_struct *p)
{
	return (struct task *)thread_of(p);
}

INLINE struct task *env_task(__u32 tid)
{
	struct task_struct *p = bpf_task_from_pid((__s32)tid);
	struct task *t;

	if (!p)
		return NULL;
	t = task_of(p);
	bpf_task_release(p);
	return t;
}

INLINE struct hint_page *env_hint_page(__u32 pid)
{
	struct task_struct *p = bpf_task_from_pid((__s32)pid);
	struct pinned_page *pinned;

	if (!p)
		return NULL;
	pinned = bpf_task_storage_get(&hint_pages, p, NULL, 0);
	bpf_task_release(p);
	return pinned ? pinned->page : NULL;
}

INLINE struct hint_reader *env_hint_reader(void)
{
	return &reader;
}

INLINE void env_wake_daemon(void)
{
	__u64 ring = 0;

	bpf_ringbuf_output(&doorbell, &ring, sizeof(ring), 0);
}

INLINE struct trace_event *env_trace_reserve(void)
{
	struct trace_event *event = bpf_ringbuf_reserve(&trace_ring, sizeof(*event), 0);

	if (!event)
		__sync_fetch_and_add(&hot.nr_lost_events, 1);
	return event;
}

/* To wake the daemon would be one more decision to trace. */
INLINE void env_trace_submit(struct trace_event *event)
{
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

SUBPROG bool is_realtime(__u32 tid)
{
	struct task_struct *p = bpf_task_from_pid((__s32)tid);
	bool realtime;

	if (!p)
		return false;
	realtime = p->prio < MAX_RT_PRIO;
	bpf_task_release(p);
	return realtime;
}

#define env_is_realtime(t) is_realtime((t)->tid)

INLINE struct kvm_vcpu *kvm_vcpu_of(__u32 tid)
{
	const struct thread *thread = (struct thread *)env_task(tid);

	return thread ? (struct kvm_vcpu *)thread->kvm_vcpu : NULL;
}

SUBPROG int read_evidence(__u32 tid, struct evidence *ret NONNULL)
{
	struct kvm_vcpu *vcpu = kvm_vcpu_of(tid);

	if (vcpu)
		*ret = (struct evidence){ kvm_interrupt_is_pending(vcpu),
					  kvm_preempted_in_kernel(vcpu) };
	return 0;
}

INLINE struct evidence env_evidence(const struct task *t)
{
	struct evidence evidence = {};

	read_evidence(t->tid, &evidence);
	return evidence;
}

SUBPROG bool has_posted_interrupt(__u32 tid)
{
	struct kvm_vcpu *vcpu = kvm_vcpu_of(tid);

	return vcpu && kvm_has_posted_interrupt(vcpu);
}

#define env_has_posted_interrupt(t) has_posted_interrupt((t)->tid)

/* Under core scheduling, a CPU also chooses for its siblings. */
INLINE bool env_is_idling(__u32 cpu)
{
	return cpu == bpf_get_smp_processor_id() && !bpf_get_current_task_btf()->pid;
}

/* Makes a CPU choose, if it is idle. */
INLINE void env_wake(__u32 cpu)
{
	scx_bpf_kick_cpu((__s32)cpu, KICK(IDLE));
}

/* Makes it choose in any case, unless a real-time task has it. */
INLINE void env_preempt(__u32 cpu)
{
	scx_bpf_kick_cpu((__s32)cpu, KICK(PREEMPT));
}

/* One that is not pinned leaves a nohz_full CPU. */
INLINE void start_timer(struct timer *timer, __u64 at)
{
	const bool stays =
		!settings.layout.has_nohz_full ||
		!settings.layout.places[bounded(bpf_get_smp_processor_id(), MAX_CPUS)].nohz_full;

	if (timer)
		bpf_timer_start(&timer->timer, at,
				BPF_F_TIMER_ABS | (stays ? BPF_F_TIMER_CPU_PIN : 0));
}

INLINE void env_start_timer(__u32 number, __u64 at)
{
	start_timer(bpf_map_lookup_elem(&timers, &number), at);
}

INLINE void env_start_alarm(__u32 cpu, __u64 at)
{
	start_timer(bpf_map_lookup_elem(&alarms, &cpu), at);
}

/* As a part of what the host's fastest CPU can do. */
INLINE __u32 env_speed(__u32 cpu)
{
	return scx_bpf_cpuperf_cur((__s32)cpu) * scx_bpf_cpuperf_cap((__s32)cpu) / ONE;
}

INLINE void env_set_speed(__u32 cpu, __u32 target)
{
	scx_bpf_cpuperf_set((__s32)cpu, target);
}

INLINE __u32 env_nr_queued(__u64 queue)
{
	__s32 nr = scx_bpf_dsq_nr_queued(queue);

	return nr > 0 ? nr : 0;
}

/* exec() can change a queued task's id. */
INLINE struct task *task_in_queue(struct task_struct *p)
{
	struct task *t = task_of(p);

	if (t && (t->tid != p->pid || t->facts.stuck != !!p->migration_disabled)) {
		t->tid = p->pid;
		t->facts.stuck = p->migration_disabled;
	}
	return t;
}

/* Sets @t. Inside the loop, the macros below act on that task. */
#define for_each_queued(t, queue)                                                               \
	for (struct bpf_iter_scx_dsq cursor __attribute__((cleanup(bpf_iter_scx_dsq_destroy))), \
	     *opened = (bpf_iter_scx_dsq_new(&cursor, queue, 0), &cursor);                      \
	     opened; opened = NULL)                                                             \
		for (struct task_struct * queued;                                               \
		     (queued = bpf_iter_scx_dsq_next(&cursor)) && ((t) = task_in_queue(queued));)

INLINE void task_refresh(struct task_struct *p, struct thread *thread, __u64 now);

/* A digest of the weights that apply to a task, which the scheduler is not told of as they change.
 */
SUBPROG __u64 weights_digest(__u64 task_group, __u64 own)
{
	bpf_repeat(MAX_DEPTH) {
		const struct task_group *tg = bpf_core_cast((void *)task_group, struct task_group);

		if (!tg->parent)
			break;
		own = digest_add(own, tg->shares);
		task_group = (__u64)BPF_CORE_READ(tg, parent);
	}
	return own;
}

INLINE __u64 weights_of(const struct task_struct *p)
{
	return weights_digest((__u64)BPF_CORE_READ(p, sched_task_group),
			      digest_add(p->policy, p->static_prio));
}

/* For ops.dispatch, before each move: an earlier one may have let go of the lock. */
INLINE bool may_move(void)
{
	return !settings.is_guarded || guard_move();
}

#define env_key() (queued->scx.dsq_vtime)
#define env_has_new_facts()                        \
	(weights_of(queued) != t->facts.weights || \
	 (t->facts.vm && ((struct thread *)t)->read.terms_serial != terms_serial))
#define env_own_cpu() (queued->thread_info.cpu)
#define env_refresh(now) task_refresh(queued, (struct thread *)t, now)
#define env_requeue(queue, key)                                   \
	(may_move() && (scx_bpf_dsq_move_set_vtime(&cursor, key), \
			scx_bpf_dsq_move_vtime(&cursor, queued, queue, 0)))
/* The kernel ejects a scheduler that moves any other task. */
#define env_may_move_to(cpu)       \
	(env_own_cpu() == (cpu) || \
	 (!queued->migration_disabled && bpf_cpumask_test_cpu(cpu, queued->cpus_ptr)))
/* With @may_hand_back, it is enqueued anew if it cannot run at once. */
#define env_move_here(may_hand_back) \
	(may_move() &&               \
	 scx_bpf_dsq_move(&cursor, queued, DSQ_LOCAL, (may_hand_back) ? ENQ_OR_HAND_BACK : 0))
