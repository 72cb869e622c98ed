// SPDX-License-Identifier: GPL-2.0-only
#include "stats/attention.h"

#include "base/array.h"

/* One that is new may be in need. A spare one is meant to wait. */
static double need_of(const struct snapshot_vm *vm)
{
	if (vm_is_spare(vm))
		return 0;
	if (vm->figures[FIGURE_WORST_WAIT].why_not)
		return ATTENTION_LEAST_WAIT;
	return vm->figures[FIGURE_WORST_WAIT].value + vm->figures[FIGURE_HELD].value;
}

static struct snapshot_vm *neediest(struct snapshot *snapshot, size_t max_threads)
{
	struct snapshot_vm *best = NULL;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (vm->passed_over && vm->nr_threads <= max_threads &&
		    need_of(vm) >= (best ? need_of(best) : ATTENTION_LEAST_WAIT))
			best = vm;
	return best;
}

size_t attention_share(struct snapshot *snapshot, size_t max_threads)
{
	size_t nr_threads = 0, nr_chosen = 0;
	struct snapshot_vm *next;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		nr_threads += vm->nr_threads;
	if (nr_threads <= max_threads)
		return nr_threads;
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		vm->passed_over = true;
	while ((next = neediest(snapshot, max_threads - nr_chosen))) {
		next->passed_over = false;
		nr_chosen += next->nr_threads;
	}
	return nr_chosen;
}
