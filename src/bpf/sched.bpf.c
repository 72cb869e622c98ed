// SPDX-License-Identifier: GPL-2.0-only
/* The sched_ext callbacks. They gather facts, hand each event to src/sched, and do as it says. */
#include "sched/sched.h"
#include "bpf/storage.h"
#include "sched/boost.h"

char LICENSE[] SEC("license") = "GPL";

INLINE __u32 task_cpu(const struct task_struct *p)
{
	return p->thread_info.cpu;
}

/* Running a BPF program disables migration too. */
INLINE bool is_stuck(const struct task_struct *p)
{
	return p->migration_disabled > (p == bpf_get_current_task_btf());
}

/* A packet's interrupt says the same, on top of a task that has nothing to do with it. */
INLINE bool is_handed_work(__u64 wake_flags)
{
	return wake_flags & WAKE(SYNC) && is_in_syscall(bpf_get_current_task_btf());
}

SEC("struct_ops")
__s32 BPF_PROG(kvmsched_select_cpu, struct task_struct *p, __s32 prev_cpu, __u64 wake_flags)
{
	const __u64 now = bpf_ktime_get_ns();
	struct thread *thread = thread_of(p);
	__u32 cpu;

	if (!thread)
		return prev_cpu;
	task_refresh_lazily(p, thread, now);
	vcpu_catch_up(p, thread, now);
	thread->task.facts.stuck = false;
	cpu = sched_select_idle(&thread->task, prev_cpu, now);
	if (cpu != NO_CPU) {
		scx_bpf_dsq_insert(p, DSQ_LOCAL, SLICE_NS,
				   ENQ_OR_HAND_BACK | (env_host()->has_spare ? ENQ(PREEMPT) : 0));
	} else {
		task_refresh(p, thread, now);
		cpu = sched_select_busy(&thread->task, prev_cpu, bpf_get_smp_processor_id(),
					is_handed_work(wake_flags), now);
	}
	return (__s32)bounded(cpu, MAX_CPUS);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_enqueue, struct task_struct *p, __u64 enq_flags)
{
	const __u64 now = bpf_ktime_get_ns();
	struct thread *thread = thread_of(p);
	__u32 arrival = enq_flags & ENQ(LAST) ? ARRIVES_LAST : 0;
	enum verdict verdict;
	struct task *t;

	if (!thread) {
		scx_bpf_dsq_insert(p, DSQ_LOCAL, SLOT_NS, 0);
		if (arrival & ARRIVES_LAST)
			env_preempt(task_cpu(p));
		return;
	}
	t = &thread->task;
	task_refresh(p, thread, now);
	vcpu_catch_up(p, thread, now);
	t->facts.stuck = is_stuck(p);
	if (enq_flags & ENQ(WAKEUP))
		arrival |= ARRIVES_WAKING;

	verdict = sched_enqueue(t, task_cpu(p), arrival, now);
	if (verdict == TO_PREEMPT)
		scx_bpf_dsq_insert(p, DSQ_LOCAL, SLICE_NS, ENQ(PREEMPT) | ENQ_OR_HAND_BACK);
	else if (verdict == TO_THROTTLE)
		scx_bpf_dsq_insert_vtime(p, throttled_queue(t->place.domain), SLICE_NS,
					 t->quota.throttled_until, 0);
	else if (verdict == TO_SPARE)
		scx_bpf_dsq_insert_vtime(p, spare_queue(t->place.domain), SLICE_NS, t->spare.key,
					 0);
	else
		scx_bpf_dsq_insert_vtime(p, t->place.cpu, SLICE_NS, rank_queue_key(t, now), 0);
}

/*
 * In the kernels that can hand a task back, an idle CPU which fetches one skips the update of its
 * clock at the next switch. The end of the run would count as waiting, and escape any quota. A kick
 * that leaves the slice alone uses up the skip at once.
 */
INLINE void keep_clock_going(__s32 cpu)
{
	if (ENQ_OR_HAND_BACK && env_is_idling(cpu) && scx_bpf_dsq_nr_queued(DSQ_LOCAL) > 0)
		scx_bpf_kick_cpu(cpu, 0);
}

/* A task that runs on gets no ops.stopping, so this charges it. */
SEC("struct_ops")
void BPF_PROG(kvmsched_dispatch, __s32 cpu, struct task_struct *prev)
{
	const __u64 now = bpf_ktime_get_ns();
	struct thread *thread;
	__u64 slice_ns;

	if (!may_move())
		return;
	sched_release(cpu, now);
	thread = prev && prev->scx.flags & TASK_QUEUED ? thread_of(prev) : NULL;
	if (!thread) {
		sched_dispatch(cpu, NULL, 0, now);
		keep_clock_going(cpu);
		return;
	}
	task_refresh(prev, thread, now);
	vcpu_recognise(prev, thread, now);
	thread->task.facts.stuck = is_stuck(prev);
	slice_ns = sched_dispatch(cpu, &thread->task, prev->se.sum_exec_runtime, now);
	if (slice_ns) {
		set_slice(prev, slice_ns);
		stop_if_asked(prev, thread, now);
	}
}

SEC("struct_ops")
void BPF_PROG(kvmsched_running, struct task_struct *p)
{
	const __u64 now = bpf_ktime_get_ns();
	struct thread *thread = thread_of(p) ?: storage_create_late(p, now);
	__u64 slice_ns;

	if (!thread)
		return;
	task_refresh_lazily(p, thread, now);
	slice_ns = sched_running(&thread->task, task_cpu(p), now);
	/* Zero may be a kick. */
	if (slice_ns < p->scx.slice || (slice_ns == SLICE_ENDLESS && p->scx.slice))
		set_slice(p, slice_ns);
	stop_if_asked(p, thread, now);
}

/* Loaded only on hosts with nohz_full. */
SEC("struct_ops")
void BPF_PROG(kvmsched_tick, struct task_struct *p)
{
	struct thread *thread = p->scx.slice == SLICE_ENDLESS ? thread_of(p) : NULL;
	const __u64 now = bpf_ktime_get_ns();

	if (!thread)
		return;
	task_refresh(p, thread, now);
	vcpu_recognise(p, thread, now);
	if (sched_tick(&thread->task, p->se.sum_exec_runtime, now))
		set_slice(p, 0);
}

SEC("struct_ops")
bool BPF_PROG(kvmsched_core_sched_before, struct task_struct *a, struct task_struct *b)
{
	const struct task *first = task_of(a), *second = task_of(b);

	return first && second && sched_goes_before(first, second, bpf_ktime_get_ns());
}

SEC("struct_ops")
void BPF_PROG(kvmsched_stopping, struct task_struct *p, bool runnable)
{
	const __u64 now = bpf_ktime_get_ns();
	struct thread *thread = thread_of(p);

	if (!thread)
		return;
	sched_stopping(&thread->task, p->se.sum_exec_runtime, now);
	sched_stopped(&thread->task, now);
	vcpu_recognise(p, thread, now);
	/* With slice left, it would wait out a real-time task where no other CPU can reach it. */
	if (runnable && p->scx.slice)
		set_slice(p, 0);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_quiescent, struct task_struct *p, __u64 deq_flags)
{
	struct task *t = task_of(p);

	if (t && t->place.cpu != NO_CPU)
		sched_quiescent(t, deq_flags & DEQ(SLEEP), bpf_ktime_get_ns());
}

SEC("struct_ops")
void BPF_PROG(kvmsched_update_idle, __s32 cpu, bool idle)
{
	sched_update_idle(cpu, idle);
}

SEC("struct_ops")
bool BPF_PROG(kvmsched_yield, struct task_struct *from, struct task_struct *to)
{
	struct thread *thread = thread_of(from);
	struct task *target = to ? task_of(to) : NULL;
	enum boost_result result = BOOST_FAILED;

	if (thread && target)
		result = sched_yield_to(&thread->task, target,
					kvm_in_spin_loop((struct kvm_vcpu *)thread->kvm_vcpu),
					bpf_ktime_get_ns());
	else if (thread && !to)
		sched_yield(&thread->task);
	if (!to || result == BOOST_INSTEAD)
		set_slice(from, 0);
	return result;
}

SEC("struct_ops")
void BPF_PROG(kvmsched_set_cpumask, struct task_struct *p, const struct cpumask *mask)
{
	struct task *t = task_of(p);

	if (t)
		read_affinity(p, t);
}

/* An error here would fail the fork, or end the load. */
SEC("struct_ops.s")
__s32 BPF_PROG(kvmsched_init_task, struct task_struct *p, struct scx_init_task_args *args)
{
	storage_create_early(p, bpf_ktime_get_ns());
	return 0;
}

static int timer_ring(void *map, __u32 *number, struct timer *timer)
{
	sched_timer(*number, bpf_ktime_get_ns());
	return 0;
}

static int alarm_ring(void *map, __u32 *cpu, struct timer *timer)
{
	if (sched_alarm(*cpu, bpf_ktime_get_ns()))
		note_if_in_guest(*cpu);
	return 0;
}

bool timers_are_connected SEC(".data");

/* Not in ops.init, which may sleep: up to 6.18 the verifier would think that the timers may too. */
INLINE void connect_timers(void)
{
	__u32 n;

	timers_are_connected = true;
	bpf_for(n, 0, greater(lesser(scx_bpf_nr_cpu_ids(), MAX_CPUS), MAX_TIMERS)) {
		__u32 index = n;
		struct timer *timer = bpf_map_lookup_elem(&alarms, &index);

		if (timer && index < scx_bpf_nr_cpu_ids())
			bpf_timer_set_callback(&timer->timer, alarm_ring);
		timer = bpf_map_lookup_elem(&timers, &index);
		if (timer && index % MAX_DOMAINS < LAYOUT.nr_domains)
			bpf_timer_set_callback(&timer->timer, timer_ring);
	}
}

SEC("struct_ops")
void BPF_PROG(kvmsched_enable, struct task_struct *p)
{
	struct thread *thread = thread_of(p);

	if (!timers_are_connected)
		connect_timers();
	if (thread)
		storage_enable(p, thread, bpf_ktime_get_ns());
}

/* It has ended, or has become a real-time task. */
SEC("struct_ops")
void BPF_PROG(kvmsched_disable, struct task_struct *p)
{
	struct task *t = task_of(p);

	if (t)
		facts_detach(t);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_exit_task, struct task_struct *p, struct scx_exit_task_args *args)
{
	struct thread *thread = thread_of(p);

	if (!thread)
		return;
	vm_leave(thread);
	stop_forget(p, thread);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_cgroup_exit, struct cgroup *cgroup)
{
	const struct cgroup_subsys_state *state = state_of(cgroup, SUBSYSTEM(cpu));
	const __u32 id = BPF_CORE_READ(state, id);
	struct group *group = id < MAX_GROUPS ? env_group(id) : NULL;

	if (!group)
		return;
	group_withdraw(group);
	forget_quota(group, id);
}

SEC("struct_ops")
void BPF_PROG(kvmsched_dump_cpu, struct scx_dump_ctx *context, __s32 cpu, bool idle)
{
	static char format[] SEC(".data") =
		"          plan: domain=%llu slot=%llu owner=%llu class=%llu timer_at=%llu\n";
	const struct cpu *c = env_cpu(cpu);
	const struct vm *owner = c->orders.owner ? env_vm(c->orders.owner) : NULL;
	const struct domain *d = env_domain(domain_of(cpu));
	unsigned long long values[] = { domain_of(cpu), d->slot, owner ? owner->pid : 0,
					c->shown.class, d->timer_at };

	scx_bpf_dump_bstr(format, values, sizeof(values));
}

INLINE int init_queue_and_timer(__u64 queue, void *map, __u32 index)
{
	struct timer *timer = bpf_map_lookup_elem(map, &index);

	if (!timer || scx_bpf_create_dsq(queue, -1))
		return -ENOMEM;
	return bpf_timer_init(&timer->timer, map, CLOCK_MONOTONIC) ? -ENOMEM : 0;
}

SEC("struct_ops.s")
__s32 BPF_PROG(kvmsched_init)
{
	__u32 n;

	saw_cookie = settings.is_guarded && !guard_enter();
	if (saw_cookie)
		return -EBUSY;
	knows_kvm = kvm_is_known();
	knows_kvm_intel = kvm_intel_is_known();
	bpf_for(n, 0, MAX_CPUS)
		sched_init_cpu(n);
	/* A task may still name a CPU that has gone offline. */
	bpf_for(n, 0, lesser(scx_bpf_nr_cpu_ids(), MAX_CPUS))
		if (init_queue_and_timer(n, &alarms, n))
			return -ENOMEM;
	bpf_for(n, 0, LAYOUT.nr_domains)
		if (init_queue_and_timer(throttled_queue(n), &timers, n) ||
		    init_queue_and_timer(spare_queue(n), &timers, spare_timer(n)))
			return -ENOMEM;
	return 0;
}

SEC("struct_ops")
void BPF_PROG(kvmsched_exit, struct scx_exit_info *info)
{
	if (settings.is_guarded)
		guard_leave();
	notify_exit(info);
}

/* Without callbacks for CPU hotplug, the kernel asks the daemon to reload us. */
SEC(".struct_ops.link")
struct sched_ext_ops kvmsched = {
	.select_cpu = (void *)kvmsched_select_cpu,
	.enqueue = (void *)kvmsched_enqueue,
	.dispatch = (void *)kvmsched_dispatch,
	.tick = (void *)kvmsched_tick,
	.core_sched_before = (void *)kvmsched_core_sched_before,
	.running = (void *)kvmsched_running,
	.stopping = (void *)kvmsched_stopping,
	.quiescent = (void *)kvmsched_quiescent,
	.update_idle = (void *)kvmsched_update_idle,
	.yield = (void *)kvmsched_yield,
	.set_cpumask = (void *)kvmsched_set_cpumask,
	.init_task = (void *)kvmsched_init_task,
	.exit_task = (void *)kvmsched_exit_task,
	.enable = (void *)kvmsched_enable,
	.disable = (void *)kvmsched_disable,
	.cgroup_exit = (void *)kvmsched_cgroup_exit,
	.dump_cpu = (void *)kvmsched_dump_cpu,
	.init = (void *)kvmsched_init,
	.exit = (void *)kvmsched_exit,
	.timeout_ms = 20000,
	.exit_dump_len = sizeof(exit_record.dump),
	.name = "kvmsched",
};
