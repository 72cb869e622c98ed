// SPDX-License-Identifier: GPL-2.0-only
/* What src/bpf does around the core. Each function follows its namesake there, step by step. */
#include <string.h>

#include "parts.h"
#include "sched/boost.h"
#include "sched/facts.h"
#include "sched/sched.h"

#define PERIOD_NS (100 * MSEC)

/* NOLINTNEXTLINE(misc-redundant-expression): that they are the same is the point. */
_Static_assert(SLICE_ENDLESS == NEVER, "the simulated kernel knows no other name");

static void update_quota(struct group *group, unsigned int id)
{
	const struct sim_group *cgroup = &sim->groups[id];
	struct quota quota = {};

	if (cgroup->quota_cpus)
		quota = (struct quota){ (__u64)(cgroup->quota_cpus * PERIOD_NS), PERIOD_NS,
					(__u64)(cgroup->burst_cpus * PERIOD_NS) };
	if (!memcmp(&quota, &group->quota, sizeof(quota)))
		return;
	if (quota.quota_ns)
		bucket_configure(env_bucket(id), &quota);
	group->quota = quota;
}

static void group_update(struct sim_thread *thread, unsigned int id)
{
	const struct sim_group *cgroup = &sim->groups[id];
	const __u32 weight = cgroup->weight ? cgroup->weight * NICE_0_WEIGHT / 100 : IDLE_WEIGHT;
	struct group *group = env_group(id);

	if (!group->serial) {
		group->parent = cgroup->parent;
		group->nr_cpus = LAYOUT.nr_cpus;
		group->serial = id;
	}
	if (group->weight != weight)
		group->weight = weight;
	if (facts_need_cpuset(group, thread->nr_allowed) && group->nr_cpus != cgroup->nr_cpus)
		group->nr_cpus = cgroup->nr_cpus;
	update_quota(group, id);
	thread->task.facts.capped |= !!group->quota.quota_ns;
	thread->task.facts.background |= weight == IDLE_WEIGHT;
}

static __u64 weights_of(const struct sim_thread *thread)
{
	__u64 digest = 0;

	for (unsigned int id = thread->group; id; id = sim->groups[id].parent)
		digest = digest_add(digest, sim->groups[id].weight);
	return digest;
}

static __u64 find_service(unsigned int id)
{
	while (id && !sim->service_floors[id].reserve)
		id = sim->groups[id].parent;
	return id;
}

bool ops_has_new_facts(const struct sim_thread *thread)
{
	return weights_of(thread) != thread->task.facts.weights ||
	       (thread->vm && thread->read.terms_serial != sim->terms_serial);
}

void ops_refresh(struct sim_thread *thread, __u64 now)
{
	struct task *t = &thread->task;

	if (facts_are_stale(&thread->read, now)) {
		bill(t);
		thread->must_rejoin |= thread->read.terms_serial != sim->terms_serial;
		thread->read = (struct freshness){ now, t->fair.exec_mark, sim->terms_serial };
		t->facts.group = thread->group;
		t->facts.weights = weights_of(thread);
		t->facts.capped = t->facts.limited;
		t->facts.background = false;
		for (unsigned int id = t->facts.group; id; id = sim->groups[id].parent)
			group_update(thread, id);
		if (!thread->vm)
			facts_take_service(t, find_service(thread->group));
	}
	if (facts_may_hold_back(t))
		t->facts.exempt = thread->dying;
}

static void refresh_lazily(struct sim_thread *thread, __u64 now)
{
	if (facts_may_matter(&thread->task, &thread->read, sim->terms_serial))
		ops_refresh(thread, now);
}

static void vcpu_recognise(struct sim_thread *thread)
{
	struct sim_vm *vm = thread->vm;

	if (thread->must_rejoin)
		trace_thread(&thread->task);
	if (thread->must_rejoin && vm && vm->terms_serial)
		facts_take_terms(&thread->task, &vm->vm, &vm->terms, vm->memory);
	thread->must_rejoin = false;
}

static void vcpu_catch_up(struct sim_thread *thread)
{
	if (thread->task.place.state == TASK_ASLEEP && thread->task.place.last_cpu != NO_CPU)
		vcpu_recognise(thread);
}

void ops_init_cpu(unsigned int cpu)
{
	sched_init_cpu(cpu);
}

void ops_init_task(struct sim_thread *thread)
{
	thread->task.facts.nice_weight = NICE_0_WEIGHT;
	sched_init_task(&thread->task, sim->now);
	ops_refresh(thread, sim->now);
	/* A new vCPU is recognised once it has run. */
	thread->must_rejoin = true;
}

void ops_exit_task(struct sim_thread *thread)
{
	facts_detach(&thread->task);
	if (thread->vm)
		thread->vm->vm.nr_vcpus--;
}

void ops_set_cpumask(struct sim_thread *thread, const struct cpu_set *cpus)
{
	thread->task.facts.cpus = *cpus;
	place_affinity_changed(&thread->task);
}

unsigned int ops_select_cpu(struct sim_thread *thread, unsigned int waker_cpu, bool is_sync)
{
	const __u64 now = sim->now;
	__u32 cpu;

	refresh_lazily(thread, now);
	vcpu_catch_up(thread);
	cpu = sched_select_idle(&thread->task, thread->cpu, now);
	thread->goes_direct = cpu != NO_CPU;
	if (thread->goes_direct)
		return cpu;
	ops_refresh(thread, now);
	return sched_select_busy(&thread->task, thread->cpu, waker_cpu, is_sync, now);
}

/* A simulated thread holds no lock, so it can stop as soon as it has been asked to. */
static void reach_stop(struct task *t)
{
	t->facts.stoppable = t->quota.must_stop;
}

void ops_enqueue(struct sim_thread *thread, bool wakes, bool is_last)
{
	const __u32 arrival = (wakes ? ARRIVES_WAKING : 0) | (is_last ? ARRIVES_LAST : 0);
	const __u64 now = sim->now;
	struct task *t = &thread->task;
	enum verdict verdict;

	ops_refresh(thread, now);
	vcpu_catch_up(thread);
	reach_stop(t);
	verdict = sched_enqueue(t, thread->cpu, arrival, now);
	if (verdict == TO_PREEMPT)
		kernel_insert_preempting(thread);
	else if (verdict == TO_THROTTLE)
		queue_insert(thread, throttled_queue(t->place.domain), t->quota.throttled_until);
	else if (verdict == TO_SPARE)
		queue_insert(thread, spare_queue(t->place.domain), t->spare.key);
	else
		queue_insert(thread, t->place.cpu, rank_queue_key(t, now));
}

__u64 ops_dispatch(unsigned int cpu, struct sim_thread *prev)
{
	const __u64 now = sim->now;

	sched_release(cpu, now);
	if (!prev)
		return sched_dispatch(cpu, NULL, 0, now);
	ops_refresh(prev, now);
	vcpu_recognise(prev);
	reach_stop(&prev->task);
	return sched_dispatch(cpu, &prev->task, prev->exec_ns, now);
}

__u64 ops_running(struct sim_thread *thread)
{
	const __u64 now = sim->now;

	refresh_lazily(thread, now);
	return sched_running(&thread->task, thread->cpu, now);
}

bool ops_tick(struct sim_thread *thread)
{
	const __u64 now = sim->now;

	ops_refresh(thread, now);
	vcpu_recognise(thread);
	return sched_tick(&thread->task, thread->exec_ns, now);
}

void ops_stopping(struct sim_thread *thread, __u64 now)
{
	sched_stopping(&thread->task, thread->exec_ns, now);
	sched_stopped(&thread->task, now);
	vcpu_recognise(thread);
}

void ops_quiescent(struct sim_thread *thread, bool sleeps, __u64 now)
{
	if (thread->task.place.cpu != NO_CPU)
		sched_quiescent(&thread->task, sleeps, now);
	/* The request to stop has come to nothing. */
	thread->task.quota.must_stop &= !sleeps;
}

void ops_update_idle(unsigned int cpu, bool idle)
{
	sched_update_idle(cpu, idle);
}

void ops_timer(unsigned int domain)
{
	sched_timer(domain, sim->now);
}

void ops_alarm(unsigned int cpu)
{
	sched_alarm(cpu, sim->now);
}

static void choose_again_soon(const struct sim_thread *vcpu)
{
	timer_choose_by(vcpu->cpu, sim->now + SOON_NS, sim->now);
}

void probe_spin(struct sim_thread *vcpu)
{
	if (sched_spin(&vcpu->task, vcpu->in_user_mode, sim->now))
		choose_again_soon(vcpu);
}

void probe_ipi(struct sim_thread *sender, const struct sim_thread *receiver)
{
	struct cpu *c = env_cpu(sender->cpu);
	struct task *t = &sender->task;

	c->own.nr_ipis++;
	if (!env_host()->has_waiting || !enabled(t, MECHANISM_IPI))
		return;
	if (t->asked.request_until > c->shown.charged_at)
		sched_request(t, receiver->task.facts.vcpu_id, sim->now);
	sched_ipi(t, receiver->task.facts.vcpu_id);
}

void probe_halt(struct sim_thread *vcpu)
{
	if (env_host()->has_waiting && vcpu->poll_ns &&
	    sched_halt(vcpu->cpu, vcpu->poll_ns, sim->now))
		choose_again_soon(vcpu);
}
