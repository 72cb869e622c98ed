// SPDX-License-Identifier: GPL-2.0-only
#include "host/namer.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "host/tagging.h"

#define FIRST_PATIENCE_MS 2000
/* Besides, for each VM. It is several times what libvirt's file takes to parse. */
#define FIRST_PATIENCE_PER_VM_MS 2
#define LATER_PATIENCE_MS 50
/* A VM's file is read again after so long, but among many VMs only one is read in each pause. */
#define FRESH_MS 10000
#define PAUSE_MS 50

static void collect(struct chore **chore, int64_t deadline_ms, struct snapshot *snapshot)
{
	const struct tagging *tagging =
		*chore ? chore_result(*chore, clock_ms_until(deadline_ms)) : NULL;

	if (!tagging)
		return;
	array_for_each(tagged, tagging->vms, tagging->nr_vms) {
		struct snapshot_vm *vm = snapshot_find_vm(snapshot, tagged->query.pid);

		/* A VM that was never asked about has taken over the pid. */
		if (vm && vm->tagged_ms && !tagged->err)
			vm_set_tags(vm, &tagged->tags);
	}
	chore_end(chore);
}

static int stalest_first(const void *left, const void *right)
{
	return COMPARE((*(struct snapshot_vm *const *)left)->tagged_ms,
		       (*(struct snapshot_vm *const *)right)->tagged_ms);
}

/* Returns whether it has asked about a new VM. */
static bool ask(struct namer *namer, enum manager manager, const char *root,
		struct snapshot *snapshot, int64_t now_ms)
{
	AUTO_FREE struct snapshot_vm **due = NULL;
	const size_t most_stale = (now_ms - namer->applied_ms) / PAUSE_MS + 1;
	size_t nr_due = 0, nr_new = 0;
	struct tagged *asked;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		if (vm->identity.manager == manager &&
		    (!vm->tagged_ms || now_ms >= vm->tagged_ms + FRESH_MS) &&
		    !ARRAY_APPEND(due, nr_due, vm))
			nr_new += !vm->tagged_ms;
	array_sort(due, nr_due, sizeof(*due), stalest_first);
	nr_due = lesser(nr_due, nr_new + most_stale);
	asked = nr_due ? calloc(nr_due, sizeof(*asked)) : NULL;
	if (!asked)
		return false;
	for (size_t i = 0; i < nr_due; i++) {
		asked[i].query =
			tags_query_of(due[i]->pid, &due[i]->identity, vm_cgroup_path(due[i]));
		due[i]->tagged_ms = now_ms;
	}
	namer->chores[manager] = tagging_start(root, asked, nr_due);
	return nr_new;
}

void namer_apply(struct namer *namer, const char *root, struct snapshot *snapshot)
{
	const int64_t now_ms = clock_now_ms();
	const bool is_first = !namer->applied_ms;
	const int64_t patience_ms =
		is_first ? FIRST_PATIENCE_MS + FIRST_PATIENCE_PER_VM_MS * (int64_t)snapshot->nr_vms
			 : LATER_PATIENCE_MS;
	bool has_new[NR_MANAGERS] = { 0 }, is_late = false;

	for (int manager = MANAGER_NONE + 1; manager < NR_MANAGERS; manager++) {
		collect(&namer->chores[manager], now_ms, snapshot);
		if (!namer->chores[manager] && (!namer->skips_tags || manager == MANAGER_LIBVIRT))
			has_new[manager] = ask(namer, manager, root, snapshot, now_ms);
	}
	for (int manager = 0; manager < NR_MANAGERS; manager++) {
		if (has_new[manager])
			collect(&namer->chores[manager], now_ms + patience_ms, snapshot);
		is_late |= !!namer->chores[manager];
	}
	if (is_first && is_late)
		log_warning(
			"the VMs' titles and tags could not be read in %d s; going on without them",
			(int)(patience_ms / 1000));
	namer->applied_ms = now_ms;
}

void namer_free(struct namer *namer)
{
	array_for_each(chore, namer->chores, NR_MANAGERS)
		chore_end(chore);
}
