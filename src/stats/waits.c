// SPDX-License-Identifier: GPL-2.0-only
#include "stats/waits.h"

#include "base/array.h"

/* A timer's thread wakes thousands of times a second, and each short wait adds up. */
#define TIMER_WAIT_THRESHOLD 0.5

const struct snapshot_thread *waits_worst_helper(const struct snapshot_vm *vm)
{
	const struct snapshot_thread *worst = NULL;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const double wait = thread->figures[FIGURE_WAIT].value;

		if (vm_thread_is_helper(vm, thread) &&
		    (thread->kind != THREAD_TIMER || wait >= TIMER_WAIT_THRESHOLD) &&
		    (!worst || wait > worst->figures[FIGURE_WAIT].value))
			worst = thread;
	}
	return worst;
}
