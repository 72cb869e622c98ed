// SPDX-License-Identifier: GPL-2.0-only
/* sched_ext's dispatch queues, and its iterator. Tasks are in order of key, and then of ticket. */
#include "parts.h"

#define FAILED_MOVES 0.01

void queue_insert(struct sim_thread *thread, unsigned int queue, __u64 key)
{
	struct sim_queue *q = &sim->queues[queue];
	struct sim_thread **link = &q->head;

	while (*link && (__s64)((*link)->key - key) <= 0)
		link = &(*link)->next;
	thread->queue = queue;
	thread->key = key;
	thread->ticket = ++sim->nr_tickets;
	thread->next = *link;
	*link = thread;
	sim->nr_queued += queue < MAX_CPUS;
	q->size++;
	q->nr_changes++;
}

void queue_remove(struct sim_thread *thread)
{
	struct sim_queue *q = &sim->queues[thread->queue];
	struct sim_thread **link = &q->head;

	while (*link != thread)
		link = &(*link)->next;
	*link = thread->next;
	thread->ticket = 0;
	sim->nr_queued -= thread->queue < MAX_CPUS;
	q->size--;
	q->nr_changes++;
}

/* As in the kernel, a cursor never meets a task that was queued after it was opened. */
static bool is_ahead(const struct cursor *cursor, const struct sim_thread *thread)
{
	const __s64 distance = (__s64)(thread->key - cursor->key);

	return thread->ticket <= cursor->last_ticket &&
	       (!cursor->at || distance > 0 || (!distance && thread->ticket > cursor->ticket));
}

struct task *cursor_step(struct cursor *cursor)
{
	const struct sim_queue *q = &sim->queues[cursor->queue];
	struct sim_thread *thread =
		cursor->at && cursor->nr_changes == q->nr_changes ? cursor->at->next : q->head;

	while (thread && !is_ahead(cursor, thread))
		thread = thread->next;
	if (!thread)
		return NULL;
	cursor->at = thread;
	cursor->key = thread->key;
	cursor->ticket = thread->ticket;
	cursor->nr_changes = q->nr_changes;
	sim->context.nr_walked++;
	sim_point();
	return &thread->task;
}

/* To lock another CPU's run queue, a move lets go of its own. Returns whether the task is left. */
static bool lock_for_move(const struct cursor *cursor)
{
	if (cursor->at->cpu != sim->context.cpu) {
		sim->context.lock = NO_CPU;
		sim_point();
		sim->context.lock = sim->context.cpu;
	}
	sim->counts.nr_lost_races += cursor->at->ticket != cursor->ticket;
	return cursor->at->ticket == cursor->ticket;
}

void cursor_requeue(struct cursor *cursor, __u64 queue, __u64 key)
{
	if (!lock_for_move(cursor))
		return;
	queue_remove(cursor->at);
	queue_insert(cursor->at, queue, key);
}

/* The kernel would wait for a run queue that is locked. Here the holder cannot go on meanwhile. */
bool cursor_move_here(struct cursor *cursor, bool may_hand_back)
{
	struct sim_thread *thread = cursor->at;
	const unsigned int cpu = sim->context.cpu;
	struct sim_thread **link;

	sim_assert(cpu_set_has(&thread->task.facts.cpus, cpu));
	if (!lock_for_move(cursor) || clock_finds_locked(thread->cpu) ||
	    sim_random() < FAILED_MOVES)
		return false;
	queue_remove(thread);
	kernel_change_nr_running(thread->cpu, -1);
	kernel_change_nr_running(cpu, 1);
	thread->cpu = cpu;
	thread->may_hand_back = may_hand_back;
	thread->next = NULL;
	for (link = &sim->cpus[cpu].local; *link; link = &(*link)->next)
		;
	*link = thread;
	return true;
}
