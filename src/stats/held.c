// SPDX-License-Identifier: GPL-2.0-only
/*
 * Our scheduler counts the two apart for each role in a VM. The default scheduler counts only how
 * long each cgroup was throttled, which is shared out among the threads below it by their waits.
 */
#include "stats/held.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

#define NO_CGROUPS "its cgroups cannot be read from here; WAIT includes it"
#define NOT_COUNTED "under sched_ext only the daemon counts it; WAIT includes it"

/* How long the threads below a throttled cgroup waited, in seconds a second. */
struct debt {
	uint64_t cgroup_id;
	double wait;
};

struct debts {
	struct debt *items; /* sorted by cgroup_id, each once */
	size_t nr;
};

static void debts_free(struct debts *debts)
{
	free(debts->items);
}

static int compare_debts(const void *a, const void *b)
{
	return COMPARE(((const struct debt *)a)->cgroup_id, ((const struct debt *)b)->cgroup_id);
}

static uint64_t throttled_since(const struct snapshot_cgroup *now,
				const struct snapshot_cgroup *then)
{
	return excess(now->throttled_ns, then->throttled_ns) +
	       excess(now->sched ? now->sched->throttled_ns : 0,
		      then->sched ? then->sched->throttled_ns : 0);
}

static void rate_cgroups(struct snapshot_vm *vm, const struct snapshot_vm *old)
{
	array_for_each(now, vm->cgroups, vm->nr_cgroups) {
		now->throttled = 0;
		if (!old || !now->quota_us)
			continue;
		array_for_each(then, old->cgroups, old->nr_cgroups)
			if (then->id == now->id && then->quota_us)
				now->throttled = (double)throttled_since(now, then) /
						 (double)(vm->sampled_ns - old->sampled_ns);
	}
}

static int add_debts(struct debts *debts, const struct snapshot_vm *vm)
{
	int err = 0;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		for (int at = thread->cgroup; !err && at != NO_CGROUP;
		     at = vm->cgroups[at].parent) {
			struct debt debt = { vm->cgroups[at].id,
					     thread->figures[FIGURE_WAIT].value };

			if (vm->cgroups[at].throttled > 0)
				err = ARRAY_APPEND(debts->items, debts->nr, debt);
		}
	}
	return err;
}

static void merge_debts(struct debts *debts)
{
	size_t nr = 0;

	array_sort(debts->items, debts->nr, sizeof(*debts->items), compare_debts);
	array_for_each(debt, debts->items, debts->nr) {
		if (nr && debts->items[nr - 1].cgroup_id == debt->cgroup_id)
			debts->items[nr - 1].wait += debt->wait;
		else
			debts->items[nr++] = *debt;
	}
	debts->nr = nr;
}

static double part_by_cgroups(const struct snapshot_vm *vm, const struct snapshot_thread *thread,
			      const struct debts *debts)
{
	double part = 0;

	for (int at = thread->cgroup; at != NO_CGROUP; at = vm->cgroups[at].parent) {
		const struct debt key = { vm->cgroups[at].id, 0 };
		const struct debt *debt =
			array_find(&key, debts->items, debts->nr, sizeof(key), compare_debts);

		if (debt && debt->wait > 0)
			part += vm->cgroups[at].throttled / debt->wait;
	}
	return fmin(part, 1);
}

static double part_by_scheduler(const struct sched_vm *now, const struct sched_vm *then,
				enum thread_kind kind)
{
	enum thread_role role =
		kind == THREAD_VCPU ? ROLE_VCPU : (kind == THREAD_VHOST ? ROLE_VHOST : ROLE_VMM);
	const struct role_times *a = &now->counters.roles[role], *b = &then->counters.roles[role];
	uint64_t held_ns = excess(a->throttled_ns, b->throttled_ns);

	return held_ns ? (double)held_ns / (double)(held_ns + excess(a->wait_ns, b->wait_ns)) : 0;
}

static bool has_quota(const struct snapshot_vm *vm, const struct snapshot_thread *thread)
{
	for (int at = thread->cgroup; at != NO_CGROUP; at = vm->cgroups[at].parent)
		if (vm->cgroups[at].quota_us)
			return true;
	return false;
}

static struct figure held_part(const struct snapshot *snapshot, const struct snapshot_vm *vm,
			       const struct snapshot_vm *old, const struct snapshot_thread *thread,
			       const struct debts *debts)
{
	/* A VM loses its limit as it earns credit, perhaps between the two snapshots. */
	const bool may_be_limited = vm_limit(vm) > 0 || (vm->sched && vm->sched->credit.baseline) ||
				    (old && vm_limit(old) > 0);

	if (!vm->cgroups_unreadable && !has_quota(vm, thread) && !may_be_limited)
		return figure_of(0);
	if (vm->sched && old && old->sched)
		return figure_of(part_by_scheduler(vm->sched, old->sched, thread->kind));
	if (vm->cgroups_unreadable)
		return figure_unavailable(NO_CGROUPS);
	if (strcmp(snapshot->sched_ext, "enabled") == 0)
		return figure_unavailable(NOT_COUNTED);
	return figure_of(part_by_cgroups(vm, thread, debts));
}

int held_separate(struct snapshot *after, const struct snapshot *before)
{
	AUTO(debts_free) struct debts debts = { 0 };
	int err = 0;

	array_for_each(vm, after->vms, after->nr_vms) {
		rate_cgroups(vm, snapshot_same_vm(before, vm));
		err = err ?: add_debts(&debts, vm);
	}
	merge_debts(&debts);

	array_for_each(vm, after->vms, after->nr_vms) {
		const struct snapshot_vm *old = snapshot_same_vm(before, vm);

		array_for_each(thread, vm->threads, vm->nr_threads) {
			struct figure *wait = &thread->figures[FIGURE_WAIT];
			struct figure *held = &thread->figures[FIGURE_HELD];

			*held = wait->why_not ? *wait : held_part(after, vm, old, thread, &debts);
			held->value *= wait->value;
			wait->value -= held->value;
		}
	}
	return err;
}
