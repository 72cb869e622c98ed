// SPDX-License-Identifier: GPL-2.0-only
#include "report/capacity.h"

#include "base/array.h"
#include "base/cpus.h"
#include "base/when.h"
#include "report/pack.h"
#include "report/view.h"
#include "stats/demand.h"

#define GIB (1024.0 * 1024 * 1024)

struct pool_name {
	char text[64];
};

static struct pool_name name_of(const struct pool *pool)
{
	struct pool_name name;

	if (pool->node >= 0)
		snprintf(name.text, sizeof(name.text), "node %d", pool->node);
	else
		snprintf(name.text, sizeof(name.text), "CPU%s %.48s",
			 CPU_COUNT(&pool->cpus) == 1 ? "" : "s", cpus_format(&pool->cpus).text);
	return name;
}

struct capacity_line report_capacity_line(const struct capacity *capacity)
{
	const struct pool *worst = capacity->bottlenecks;
	const double headroom = pool_headroom(&capacity->host);
	struct capacity_line line;
	const int length =
		snprintf(line.text, sizeof(line.text), "demand: %s%.1f CPUs   headroom: %.1f",
			 capacity->nr_unmeasured ? "at least " : "", capacity->host.demand,
			 fabs(headroom) < 0.05 ? 0 : headroom);

	if (capacity->nr_bottlenecks)
		snprintf(line.text + length, sizeof(line.text) - length, ", but %.1f on %s",
			 pool_headroom(worst), name_of(worst).text);
	return line;
}

static void print_pool(FILE *out, const char *name, const struct pool *pool)
{
	fprintf(out, "%6d %7.2f %7.2f %8.2f  %s\n", CPU_COUNT(&pool->cpus), pool->demand,
		pool->others, pool_headroom(pool), name);
}

static void print_vm(FILE *out, const struct snapshot_vm *vm)
{
	char name[TEXT_ESCAPED_SIZE(VM_NAME_SIZE)];

	fprintf(out, "%7d %5zu %6.2f %6.2f %6.1fG  %s%s%s\n", vm->pid, vm->nr_vcpus, demand_of(vm),
		demand_met(vm), (double)vm->memory_bytes / GIB,
		text_escape(name, sizeof(name), vm->identity.name),
		vm->has_device ? " (passthrough)" : "", vm_is_spare(vm) ? " (spare)" : "");
}

static void print_moves(FILE *out, const struct capacity *capacity)
{
	if (capacity->nr_moves)
		fprintf(out, "\nMove %s away to %s the waiting:\n",
			capacity->nr_moves == 1 ? "this VM" : "these VMs",
			capacity->unrelieved > 0 || capacity->nr_unlisted ? "shorten" : "end");
	array_for_each(vm, capacity->moves, capacity->nr_moves)
		print_vm(out, *vm);
	if (capacity->nr_unlisted)
		fprintf(out,
			"\n%zu more parts of the host are full. Ask again after these moves.\n",
			capacity->nr_unlisted);
	if (capacity->unrelieved > 0)
		fprintf(out,
			"\nNo move helps with %.1f CPUs, which the host's own tasks, VMs with "
			"passed-through devices and the baselines of spare VMs want.\n",
			capacity->unrelieved);
}

static int by_demand(const void *a, const void *b)
{
	return COMPARE(demand_of(*(const struct snapshot_vm *const *)b),
		       demand_of(*(const struct snapshot_vm *const *)a));
}

int report_capacity_text(const struct snapshot *snapshot, const struct capacity *capacity,
			 FILE *out)
{
	const double headroom = pool_headroom(&capacity->host);
	AUTO(view_rows_free) struct rows rows = { 0 };

	if (view_rows(&VIEW_INITIAL, snapshot, &rows))
		return -ENOMEM;
	if (snapshot->recorded_at)
		fprintf(out, "At %s:\n", when_format(snapshot->recorded_at).text);
	if (pool_excess(&capacity->host) > 0)
		fprintf(out, "This host is full: it lacks %.1f CPUs.\n", -headroom);
	else if (capacity->nr_unmeasured)
		fprintf(out,
			"This host has room for at most %.1f CPUs more: how long %zu of its VMs "
			"wait is unknown, and 'kvmsched top' says why.\n",
			fmax(headroom, 0), capacity->nr_unmeasured);
	else
		fprintf(out, "This host has room for %.1f CPUs more%s.\n", fmax(headroom, 0),
			capacity->nr_bottlenecks ? ", but a part of it is full" : "");

	fputs("\n  CPUS  DEMAND  NOT VM HEADROOM\n", out);
	print_pool(out, "the host", &capacity->host);
	array_for_each(pool, capacity->bottlenecks, capacity->nr_bottlenecks)
		print_pool(out, name_of(pool).text, pool);
	if (rows.nr)
		fputs("\n    PID VCPUS  WANTS   GETS  MEMORY  NAME\n", out);
	array_sort(rows.vms, rows.nr, sizeof(const struct snapshot_vm *), by_demand);
	array_for_each(vm, rows.vms, rows.nr)
		print_vm(out, *vm);
	print_moves(out, capacity);
	return 0;
}

static json_t *put_pool(json_t *object, const struct pool *pool)
{
	object = put(object, "cpus", json_integer(CPU_COUNT(&pool->cpus)));
	object = put(object, "demand", json_real(pool->demand));
	object = put(object, "not_vms", json_real(pool->others));
	return put(object, "headroom", json_real(pool_headroom(pool)));
}

static json_t *pack_vm(const char *name_key, const struct snapshot_vm *vm)
{
	json_t *object = put(json_object(), name_key, pack_text(vm->identity.name));

	object = put(object, "pid", json_integer(vm->pid));
	object = put(object, "demand", json_real(demand_of(vm)));
	object = put(object, "gets", json_real(demand_met(vm)));
	object = put(object, "memory_bytes", pack_u64(vm->memory_bytes));
	object = put(object, "spare", json_boolean(vm_is_spare(vm)));
	return put(object, "passthrough", json_boolean(vm->has_device));
}

char *report_capacity_json(const struct snapshot *snapshot, const struct capacity *capacity)
{
	json_t *document = put_pool(put_time(new_document(), snapshot), &capacity->host);
	json_t *pools = json_array(), *vms = json_array(), *moves = json_array();

	array_for_each(pool, capacity->bottlenecks, capacity->nr_bottlenecks) {
		json_t *object =
			put(json_object(), "cpu_list", json_string(cpus_format(&pool->cpus).text));

		object = put(object, "node",
			     pool->node < 0 ? json_null() : json_integer(pool->node));
		pools = append(pools, put_pool(object, pool));
	}
	array_for_each(vm, snapshot->vms, snapshot->nr_vms)
		vms = append(vms, pack_vm("name", vm));
	array_for_each(vm, capacity->moves, capacity->nr_moves)
		moves = append(moves, pack_vm("vm", *vm));
	document = put(document, "bottlenecks", pools);
	document = put(document, "unlisted_bottlenecks", pack_u64(capacity->nr_unlisted));
	document = put(document, "unmeasured_vms", pack_u64(capacity->nr_unmeasured));
	document = put(document, "vms", vms);
	document = put(document, "moves", moves);
	return finish_document(put(document, "unrelieved", json_real(capacity->unrelieved)));
}
