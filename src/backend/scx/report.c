/* SPDX-License-Identifier: GPL-2.0-only */
#include "backend/scx/report.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"

/* All entries of a hash map. */
struct table {
	char *keys;
	char *values;
	size_t count;
};

static void table_free(struct table *table)
{
	free(table->keys);
	free(table->values);
}

/* Walking by key would start over whenever the current entry is deleted; batches do not. */
static int table_read(const struct bpf_map *map, struct table *table)
{
	const size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	const __u32 batch_size = 256;
	__u32 position;
	int err = 0;

	for (void *from = NULL; !err; from = &position) {
		char *keys = reallocarray(table->keys, table->count + batch_size, key_size);
		char *values = reallocarray(table->values, table->count + batch_size, value_size);
		__u32 count = batch_size;

		table->keys = keys ?: table->keys;
		table->values = values ?: table->values;
		if (!keys || !values)
			return -ENOMEM;
		err = bpf_map_lookup_batch(bpf_map__fd(map), from, &position,
					   keys + table->count * key_size,
					   values + table->count * value_size, &count, NULL);
		table->count += count;
	}
	return err == -ENOENT ? 0 : err;
}

struct keyed_vm {
	__u64 key;
	struct sched_vm *vm;
};

static int by_key(const void *a, const void *b)
{
	return COMPARE(((const struct keyed_vm *)a)->key, ((const struct keyed_vm *)b)->key);
}

static int by_pid(const void *a, const void *b)
{
	return COMPARE(((const struct sched_vm *)a)->pid, ((const struct sched_vm *)b)->pid);
}

static int by_index(const void *a, const void *b)
{
	return COMPARE(((const struct sched_vcpu *)a)->index,
		       ((const struct sched_vcpu *)b)->index);
}

static int add_vcpus(const struct sched_bpf *sched, const struct keyed_vm *index, size_t nr_vms)
{
	AUTO(table_free) struct table table = {};
	int err = table_read(sched->maps.vcpus, &table);

	for (size_t i = 0; !err && i < table.count; i++) {
		const struct vcpu_key *key = (struct vcpu_key *)table.keys + i;
		const struct vcpu *vcpu = (struct vcpu *)table.values + i;
		const struct keyed_vm *found = bsearch(&(struct keyed_vm){ .key = key->vm }, index,
						       nr_vms, sizeof(*index), by_key);
		struct sched_vcpu entry = { .index = vcpu->index,
					    .id = key->id,
					    .tid = (pid_t)vcpu->tid,
					    .boosts = vcpu->boosts,
					    .spins = vcpu->spins };

		if (found)
			err = ARRAY_APPEND(found->vm->vcpus, found->vm->nr_vcpus, entry);
	}
	return err;
}

static int read_vms(const struct sched_bpf *sched, struct sched_report *report)
{
	AUTO(table_free) struct table table = {};
	AUTO_FREE struct keyed_vm *index = NULL;
	int err = table_read(sched->maps.vms, &table);

	if (err || !table.count)
		return err;
	index = calloc(table.count, sizeof(*index));
	report->vms = calloc(table.count, sizeof(*report->vms));
	if (!index || !report->vms)
		return -ENOMEM;
	for (size_t i = 0; i < table.count; i++) {
		const struct vm *vm = (struct vm *)table.values + i;
		struct sched_vm *entry = &report->vms[report->nr_vms];

		if (!vm->born_at)
			continue;
		*entry = (struct sched_vm){ .pid = (pid_t)vm->pid, .counters = vm->counters };
		index[report->nr_vms++] = (struct keyed_vm){ ((__u64 *)table.keys)[i], entry };
	}
	qsort(index, report->nr_vms, sizeof(*index), by_key);
	err = add_vcpus(sched, index, report->nr_vms);

	qsort(report->vms, report->nr_vms, sizeof(*report->vms), by_pid);
	for (struct sched_vm *vm = report->vms; vm < report->vms + report->nr_vms; vm++)
		array_sort(vm->vcpus, vm->nr_vcpus, sizeof(*vm->vcpus), by_index);
	return err;
}

static int read_quotas(const struct sched_bpf *sched, struct sched_report *report)
{
	AUTO(table_free) struct table table = {};
	int err = table_read(sched->maps.buckets, &table);

	if (err || !table.count)
		return err;
	report->quotas = calloc(table.count, sizeof(*report->quotas));
	if (!report->quotas)
		return -ENOMEM;
	for (size_t i = 0; i < table.count; i++) {
		const struct bucket *bucket = (struct bucket *)table.values + i;

		report->quotas[report->nr_quotas++] = (struct sched_quota){
			.cgroup_id = bucket->cgroup_id,
			.nr_throttled = bucket->nr_throttled,
			.throttled_ns = bucket->throttled_ns,
		};
	}
	return 0;
}

static void read_decisions(const struct sched_bpf *sched, struct sched_report *report)
{
	const struct layout *layout = &sched->rodata->settings.layout;

	report->counts_decisions = true;
	array_for_each(c, sched->bss->hot.cpus, layout->nr_cpu_ids)
		decisions_add(&report->decisions, &c->own.decisions);
	array_for_each(d, sched->bss->hot.domains, layout->nr_domains)
		decisions_add(&report->decisions, &d->decisions);
}

int scx_report_read(const struct sched_bpf *sched, struct sched_report *report)
{
	memcpy(report->overflows, sched->data->overflows, sizeof(report->overflows));
	report->nr_late_tasks = sched->data->nr_late_tasks;
	read_decisions(sched, report);
	return read_vms(sched, report) ?: read_quotas(sched, report);
}
