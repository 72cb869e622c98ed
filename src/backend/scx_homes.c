// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx_homes.h"

#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "host/memory.h"
#include "policy/home.h"

/* Empty for a node without CPUs. */
static struct range cpus_of_node(const struct topology *topology, const struct settings *settings,
				 unsigned int node)
{
	array_for_each(cpu, topology->cpus, topology->nr_cpus)
		if (cpu->node == node && cpu->cpu < MAX_CPUS)
			return settings->places[cpu->cpu].node;
	return (struct range){ 0 };
}

static bool is_home(const struct listed_vm *vm, struct range cpus)
{
	return vm->home.first == cpus.first && vm->home.count == cpus.count;
}

void scx_homes_find(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd,
		    struct listed_vm *vm)
{
	struct memory_sample sample;
	struct range cpus;
	int err = roster->topology.nr_cpus ? 0 : topology_read("/", &roster->topology);

	err = err ?: memory_sample(proc_fd, vm->pid, &sample);
	if (err) {
		if (!file_is_gone(err))
			log_debug("cannot find the memory of pid %d: %s", vm->pid, strerror(-err));
		return;
	}
	cpus = cpus_of_node(&roster->topology, &sched->rodata->settings, sample.node);
	if (!home_is_earned(sample.pages_there, sample.pages_in_all, is_home(vm, cpus)))
		cpus = (struct range){ 0 };
	if (!is_home(vm, cpus))
		log_debug("pid %d has %u of %u sampled pages on node %u: %s", vm->pid,
			  sample.pages_there, sample.pages_in_all, sample.node,
			  cpus.count ? "that is its home" : "it has no home");
	scx_homes_set(sched, vm, cpus);
}

void scx_homes_set(const struct sched_bpf *sched, struct listed_vm *vm, struct range home)
{
	const struct bpf_map *map = sched->maps.home_of_pid;
	int err;

	if (is_home(vm, home))
		return;
	err = home.count ? bpf_map__update_elem(map, &vm->pid, sizeof(vm->pid), &home, sizeof(home),
						BPF_ANY)
			 : bpf_map__delete_elem(map, &vm->pid, sizeof(vm->pid), 0);
	if (!err)
		vm->home = home;
	sched->bss->terms_serial++;
}
