/* SPDX-License-Identifier: GPL-2.0-only */
/* The core's environment on the simulated host. kernel.c and queues.c have the rest. */
#pragma once

#include "backend/scx/trace_file.h"
#include "sim.h"

#define SUBPROG static __attribute__((unused))
#define NONNULL

#define for_range(i, from, to) for (__u32 i##_end = ((i) = (from), (to)); (i) < i##_end; (i)++)
#define env_add(place, amount) (note_write(place), change_atomically(place, +=, amount))
#define env_and(place, mask) change_atomically(place, &=, mask)
#define env_or(place, mask) (note_write(place), change_atomically(place, |=, mask))
#define env_exchange(place, value) change_atomically(place, =, value)
#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define env_this_cpu() (sim->context.cpu)
#define env_idle_set(cache) (&sim->idle_sets[cache])
#define env_now() (sim->now)
#define env_domain(domain) (&sim->domains[bounded(domain, MAX_DOMAINS)])
#define env_service_floor(id) (sim->service_floors[id].reserve ? &sim->service_floors[id] : NULL)
#define env_host() (&sim->host)
#define env_is_idling(cpu) (!!(sim->idle.words[(cpu) / 64] & bitmap_bit(cpu)))
#define env_nr_queued(queue) (sim_point(), sim->queues[queue].size)
#define env_hint_page(pid) ((struct hint_page *)NULL)
#define env_hint_reader() (&(struct hint_reader){})
#define env_is_realtime(t) false
#define env_evidence(t) kvm_evidence((const struct sim_thread *)(t))
#define env_has_posted_interrupt(t) (((const struct sim_thread *)(t))->has_posted_interrupt)
#define env_trace_reserve() (&sim->trace_event)
#define env_trace_submit(event) trace_file_add(sim->trace, event)
#define env_wake_daemon() ((void)0)
#define env_speed(cpu) ONE
#define env_set_speed(cpu, target) ((void)(target))

/* Gives the old value. The operand may be such a change itself, so the names have to differ. */
#define change_atomically(place, assign, value) change_as(place, assign, value, __COUNTER__)
#define change_as(place, assign, value, id) change_with(place, assign, value, id)
#define change_with(place, assign, value, id)                             \
	({                                                                \
		const typeof(*(place)) operand##id = (value);             \
		const typeof(*(place)) old##id = (sim_point(), *(place)); \
		*(place)assign operand##id;                               \
		old##id;                                                  \
	})

void sim_hold_up(void);

/* A point at which the rest of the host may go on for a while; see clock.c. */
INLINE void sim_point(void)
{
	if (__builtin_expect(!sim->points_to_holdup--, false))
		sim_hold_up();
}

INLINE __u64 bounded(__u64 index, __u64 power_of_two)
{
	return index & (power_of_two - 1);
}

/* Any domain may write a group, and the host's sets. */
INLINE void note_write(const void *place)
{
	sim->nr_shared_writes += place >= (void *)&sim->host && place < (void *)sim->buckets;
}

INLINE struct cpu *env_cpu(__u32 cpu)
{
	cpu = bounded(cpu, MAX_CPUS);
	sim->context.tried.words[cpu / 64] |= bitmap_bit(cpu);
	return &sim->core_cpus[cpu];
}

INLINE struct plan *env_plan(__u32 domain)
{
	return &sim->plans[domain];
}

INLINE struct group *env_group(__u32 id)
{
	return id ? &sim->core_groups[id] : NULL;
}

INLINE struct bucket *env_bucket(__u32 id)
{
	return &sim->buckets[id];
}

/* A key is an index plus one, and so is a thread's id. */
INLINE struct vm *env_vm(__u64 key)
{
	return key ? &sim->vms[key - 1].vm : NULL;
}

INLINE struct vcpu *env_vcpu(__u64 vm, __u32 id)
{
	const struct sim_vm *owner = &sim->vms[vm - 1];

	return id < owner->nr_vcpus ? &sim->vcpus[owner->vcpus - sim->threads + id] : NULL;
}

INLINE struct task *env_task(__u32 tid)
{
	sim_point();
	return tid && !sim->threads[tid - 1].ended ? &sim->threads[tid - 1].task : NULL;
}

void env_wake(__u32 cpu);
void env_preempt(__u32 cpu);
void env_start_timer(__u32 number, __u64 at);
void env_start_alarm(__u32 cpu, __u64 at);

struct evidence kvm_evidence(const struct sim_thread *vcpu);
void env_check_transition(const struct task *t, enum task_state state);
bool ops_has_new_facts(const struct sim_thread *thread);
void ops_refresh(struct sim_thread *thread, __u64 now);

struct cursor {
	__u64 queue;
	__u64 last_ticket; /* that had been given when it was opened */
	struct sim_thread *at;
	__u64 key, ticket, nr_changes; /* as they were when it got there */
};

struct task *cursor_step(struct cursor *cursor);
void cursor_requeue(struct cursor *cursor, __u64 queue, __u64 key);
bool cursor_move_here(struct cursor *cursor, bool may_hand_back);

#define for_each_queued(t, in)                                                         \
	for (struct cursor cursor = { .queue = (in), .last_ticket = sim->nr_tickets }; \
	     ((t) = cursor_step(&cursor));)
#define env_key() (cursor.at->key)
#define env_has_new_facts() ops_has_new_facts(cursor.at)
#define env_own_cpu() (cursor.at->cpu)
#define env_refresh(now) ops_refresh(cursor.at, now)
#define env_requeue(queue, key) cursor_requeue(&cursor, queue, key)
#define env_may_move_to(cpu) (cursor.at->task.facts.cpus.words[(cpu) / 64] & bitmap_bit(cpu))
#define env_move_here(may_hand_back) cursor_move_here(&cursor, may_hand_back)
