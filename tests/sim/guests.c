// SPDX-License-Identifier: GPL-2.0-only
/* What simulated threads do with their time. */
#include "sim.h"

static bool sleep_until(struct sim_thread *thread, __u64 at)
{
	thread->wake_at = at;
	sim->next_wake_at = lesser(sim->next_wake_at, at);
	return false;
}

/* Returns whether it was the last. */
static bool arrive(struct sim_thread *thread)
{
	struct sim_vm *vm = thread->vm;

	thread->generation++;
	if (++vm->nr_arrived < vm->nr_vcpus)
		return false;
	vm->nr_arrived = 0;
	vm->generation++;
	vm->nr_steps++;
	for (unsigned int i = 0; i < vm->nr_vcpus; i++)
		sim_wake(&vm->vcpus[i], thread);
	return true;
}

static bool pass_token(struct sim_thread *thread)
{
	struct sim_vm *vm = thread->vm;
	struct sim_thread *next = &vm->vcpus[(thread->task.vcpu_index + 1) % vm->nr_vcpus];

	vm->nr_steps++;
	next->tokens++;
	sim_wake(next, thread);
	return --thread->tokens;
}

/* Bursts are 0.1 to 1.9 times the usual length. Work that is 100 ms late is dropped. */
static bool end_burst(struct sim_thread *thread)
{
	const double length = 0.1 + 1.8 * sim_random();

	thread->left_ns = (__u64)(length * (double)thread->work_ns);
	thread->due_at = greater(thread->due_at, sim->now - 100 * MSEC) +
			 (__u64)(length * (double)(thread->work_ns + thread->rest_ns));
	return thread->due_at <= sim->now || sleep_until(thread, thread->due_at);
}

static bool cheat(struct sim_thread *thread)
{
	const __u64 margin_ns = 3 * STEP_NS, phase_ns = (sim->now + margin_ns) % SLOT_NS;
	const __u64 began_at = sim->now - phase_ns;

	if (thread->behaviour == HIDES)
		return phase_ns > 2 * margin_ns || sleep_until(thread, began_at + 3 * margin_ns);
	return phase_ns <= 2 * margin_ns || sleep_until(thread, began_at + SLOT_NS);
}

bool sim_work(struct sim_thread *thread)
{
	if (thread->behaviour == HIDES || thread->behaviour == DECOYS)
		return cheat(thread);
	if (thread->behaviour == HALTS || (thread->behaviour == PASSES && !thread->tokens))
		return false;
	if (thread->behaviour == COMPUTES ||
	    (thread->behaviour == SPINS && thread->generation != thread->vm->generation))
		return true;
	thread->left_ns = excess(thread->left_ns ?: thread->work_ns, STEP_NS);
	if (thread->left_ns)
		return true;
	switch (thread->behaviour) {
	case SPINS:
	case BLOCKS:
		return arrive(thread) || thread->behaviour == SPINS;
	case PASSES:
		return pass_token(thread);
	case BURSTS:
		return end_burst(thread);
	case NAPS:
		return sleep_until(thread, sim->now + thread->rest_ns);
	default:
		thread->ended = true;
		return false;
	}
}
