// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/numa.h"

#include "base/array.h"
#include "host/origin.h"
#include "numa/census.h"
#include "sched/mechanism.h"

static int set_nodes(void *context, pid_t pid, int vcpu, uint64_t nodes)
{
	const struct vm_table *table = context;

	return table->settings->backend->set_nodes(table->backend, pid, vcpu, nodes);
}

/* --vm picks no process that is not a VM. Sections know such a process only by its cgroup. */
static bool leaves_out(void *context, pid_t pid)
{
	const struct daemon_settings *settings = ((const struct vm_table *)context)->settings;
	struct vm_origin origin;

	return settings->vms.nr || origin_read(settings->root, pid, &origin) ||
	       config_settings(&settings->config, &(struct vm_label){ .cgroup = origin.cgroup })
		       .opted_out;
}

static bool numa_prepare(struct vm_table *table)
{
	struct numa_state *numa = &table->numa;

	if (numa->is_open || !table->settings->backend->set_nodes)
		return numa->is_needed;
	numa->balancer = (struct numa_balancer){
		.is_on = table->mechanisms & MECHANISM_BIT(MECHANISM_NUMA),
		.set_nodes = set_nodes,
		.leaves_out = leaves_out,
		.context = table,
	};
	numa->is_open = true;
	numa->is_needed = balancer_open(&numa->balancer);
	return numa->is_needed;
}

static void numa_forget(struct vm_table *table, struct vm_entry *vm)
{
	if (vm->numa)
		balancer_remove(&table->numa.balancer, vm->numa);
}

/* Whether a VM is left out is known only once its terms have been applied. */
static void numa_apply(struct vm_table *table)
{
	struct numa_balancer *balancer = &table->numa.balancer;

	if (!table->numa.is_needed)
		return;
	array_for_each(vm, table->vms, table->nr_vms) {
		vm->numa = vm->numa ?: balancer_add(balancer, vm->pid, true);
		if (!vm->numa)
			continue;
		vm->numa->is_left_out = vm->terms.told.opted_out;
		if (vm->is_examined && balancer_look(balancer, vm->numa, vm->known) == -EAGAIN)
			vm_table_examine_soon(vm);
	}
	census_update(balancer);
	balancer_move(balancer);
}

static void numa_describe(const struct vm_table *table, const struct vm_entry *vm,
			  struct sched_vm *reported)
{
	if (vm && vm->numa)
		reported->numa = balancer_describe(vm->numa);
}

static void numa_close(struct vm_table *table)
{
	balancer_close(&table->numa.balancer);
}

const struct vm_feature numa_feature = {
	.prepare = numa_prepare,
	.forget = numa_forget,
	.apply = numa_apply,
	.describe = numa_describe,
	.close = numa_close,
};
