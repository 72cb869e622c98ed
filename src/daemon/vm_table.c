// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/vm_table.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "daemon/burst.h"
#include "daemon/hints.h"
#include "daemon/labels.h"
#include "daemon/numa.h"
#include "daemon/services.h"
#include "daemon/terms.h"

#define FIRST_PAUSE_MS 500
#define LAST_PAUSE_MS 8000
/* In each update, besides those that are new. It bounds the cost on a host with many VMs. */
#define MAX_REEXAMINED 16

/* Each of the first three builds on the last. NUMA follows the terms, which may leave a VM out. */
static const struct vm_feature *const features[] = { &labels_feature, &burst_feature,
						     &terms_feature, &hints_feature,
						     &numa_feature };

#define for_each_feature(feature)                                       \
	for (const struct vm_feature *const *next = features, *feature; \
	     next < features + ARRAY_SIZE(features) && (feature = *next); next++)

static struct vm_entry entry_for(const struct vm_table *table, const struct sched_vm *known)
{
	const struct vm_entry *before = ARRAY_FIND_ID(table->vms, table->nr_vms, known->pid);
	struct vm_entry vm = before ? *before : (struct vm_entry){ .pid = known->pid };

	vm.known = known;
	vm.first_tid = known->nr_vcpus ? known->vcpus[0].tid : 0;
	vm.is_new = !before;
	vm.is_replaced = before && before->first_tid != vm.first_tid;
	if (vm.is_replaced || (before && before->known->nr_vcpus != known->nr_vcpus))
		vm_table_examine_soon(&vm);
	return vm;
}

/* Makes the table hold the VMs of a listing, which it takes. */
static int take_listing(struct vm_table *table, struct sched_report *listing)
{
	AUTO_FREE struct vm_entry *vms = calloc(listing->nr_vms + 1, sizeof(*vms));
	size_t nr_vms = 0;

	if (!vms)
		return -ENOMEM;
	array_for_each(vm, table->vms, table->nr_vms) {
		if (sched_report_find_vm(listing, vm->pid))
			continue;
		for_each_feature(feature)
			if (feature->forget)
				feature->forget(table, vm);
	}
	/* A process that has several VMs gets one entry. */
	array_for_each(known, listing->vms, listing->nr_vms)
		if (!nr_vms || vms[nr_vms - 1].pid != known->pid)
			vms[nr_vms++] = entry_for(table, known);
	free(table->vms);
	table->vms = TAKE(vms);
	table->nr_vms = nr_vms;
	sched_report_free(&table->listing);
	table->listing = TAKE(*listing);
	return 0;
}

/* A report copies the counters of every VM, so it is asked for only after a change. */
static int list_vms(struct vm_table *table, bool is_needed)
{
	const struct backend_ops *ops = table->settings->backend;
	const uint64_t serial = ops->vms_serial ? ops->vms_serial(table->backend) : 0;
	AUTO(sched_report_free) struct sched_report listing = { 0 };
	int err;

	if (is_needed && table->is_listed && ops->vms_serial && serial == table->listed_serial)
		return 0;
	err = is_needed ? ops->report(table->backend, &listing) : 0;
	err = err ?: take_listing(table, &listing);
	table->listed_serial = serial;
	table->is_listed = is_needed && !err;
	return err;
}

static void examine(struct vm_table *table, struct vm_entry *vm, int64_t now_ms)
{
	vm->pause_ms = lesser(greater(2ULL * vm->pause_ms, FIRST_PAUSE_MS), LAST_PAUSE_MS);
	vm->examined_ms = now_ms;
	vm->is_examined = true;
	for_each_feature(feature)
		if (feature->examine)
			feature->examine(table, vm);
}

static void examine_due(struct vm_table *table, int64_t now_ms)
{
	const size_t first = table->cursor;
	unsigned int nr_reexamined = 0;

	for (size_t i = first; i < first + table->nr_vms; i++) {
		struct vm_entry *vm = &table->vms[i % table->nr_vms];

		if (vm->pause_ms) {
			if (now_ms < vm->examined_ms + vm->pause_ms ||
			    nr_reexamined == MAX_REEXAMINED)
				continue;
			nr_reexamined++;
			table->cursor = (i + 1) % table->nr_vms;
		}
		examine(table, vm, now_ms);
	}
}

void vm_table_update(struct vm_table *table, int64_t now_ms)
{
	bool is_needed = false;
	int err;

	table->now_ms = now_ms;
	for_each_feature(feature)
		is_needed |= feature->prepare && feature->prepare(table);
	err = list_vms(table, is_needed);
	if (err)
		log_warning("cannot list the VMs: %s", strerror(-err));
	examine_due(table, now_ms);
	for_each_feature(feature)
		feature->apply(table);
	array_for_each(vm, table->vms, table->nr_vms)
		vm->is_new = vm->is_replaced = vm->is_examined = false;
}

int vm_table_describe(const struct vm_table *table, struct sched_report *report)
{
	array_for_each(reported, report->vms, report->nr_vms) {
		const struct vm_entry *vm = ARRAY_FIND_ID(table->vms, table->nr_vms, reported->pid);

		for_each_feature(feature)
			if (feature->describe)
				feature->describe(table, vm, reported);
	}
	report->free_to_reserve = table->terms.free_to_reserve;
	return services_describe(&table->terms.services, report);
}

void vm_table_close(struct vm_table *table)
{
	for_each_feature(feature)
		if (feature->close)
			feature->close(table);
	free(table->vms);
	sched_report_free(&table->listing);
	*table = (struct vm_table){ 0 };
}
