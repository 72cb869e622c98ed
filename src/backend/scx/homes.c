// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/homes.h"

#include <fcntl.h>
#include <string.h>

#include "backend/scx/places.h"
#include "backend/scx/report.h"
#include "backend/scx/roster.h"
#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"
#include "host/vm.h"

#define FIRST_REVIEW_MS 3000 /* by when its load is known */
#define RETRY_MS 30000
#define REVIEW_MS 300000
#define REBALANCE_MS 60000 /* between two VMs that leave their homes */
#define CHECK_MS 5000
#define STEP_MS 1000
/* Of a stuck VM, before others get their turn. */
#define STEP_PATIENCE_MS 30000

static void tell_scheduler(const struct sched_bpf *sched, struct listed_vm *vm, uint64_t nodes)
{
	const __u64 domains = places_domains_on(&sched->rodata->settings.layout, nodes);
	const struct bpf_map *map = sched->maps.memory_of_pid;

	if (nodes == vm->home.told_nodes)
		return;
	if (!domains)
		bpf_map__delete_elem(map, &vm->pid, sizeof(vm->pid), 0);
	else if (bpf_map__update_elem(map, &vm->pid, sizeof(vm->pid), &domains, sizeof(domains),
				      BPF_ANY))
		return;
	vm->home.told_nodes = nodes;
	sched->data->terms_serial++;
}

/* Its threads go to wherever most of its memory is. */
static void leave_alone(const struct sched_bpf *sched, struct listed_vm *vm, const char *why_not)
{
	struct vm_home *home = &vm->home;

	home->why_not = why_not;
	home->awaits_move = false;
	tell_scheduler(sched, vm, memory_main_node(&home->lodger.memory, home->told_nodes));
	home->lodger.preferred = home->told_nodes;
}

static const char *why_not_move(struct scx_homes *homes, const struct sched_bpf *sched, pid_t pid)
{
	struct terms terms = sched->rodata->settings.terms;

	if (!(sched->rodata->settings.mechanisms & MECHANISM_BIT(MECHANISM_NUMA)))
		return "the numa mechanism is off";
	bpf_map__lookup_elem(sched->maps.terms_of_pid, &pid, sizeof(pid), &terms, sizeof(terms), 0);
	if (terms.opted_out)
		return "it is left out of the mechanisms";
	if (!clock_ms_until(homes->checked_ms + CHECK_MS)) {
		homes->why_not = nodes_why_not_balance("/");
		homes->checked_ms = clock_now_ms();
	}
	return homes->why_not;
}

/* Reads what binds a VM, and returns why it cannot move, if it cannot. */
static const char *examine(const struct sched_bpf *sched, struct listed_vm *listed)
{
	AUTO(sched_report_free) struct sched_report report = { 0 };
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "/");
	AUTO(vm_free) struct snapshot_vm vm = { 0 };
	struct numa_demand *lodger = &listed->home.lodger;

	if (scx_report_read(sched, &report) ||
	    vm_examine(root_fd, listed->pid, sched_report_find_vm(&report, listed->pid), &vm) ||
	    vm.unnamed)
		return "it cannot be examined just now";
	lodger->nr_cpus = vm.nr_vcpus;
	lodger->cpus = vm_cpus(&vm);
	lodger->allowed_nodes = vm.allowed_nodes;
	lodger->bytes = vm.memory_bytes;
	if (vm.identity.nr_nodes > 1)
		return "it has virtual nodes";
	if (vm.has_device)
		return "a passed-through device pins its pages";
	return vm.has_private_memory ? "its pages are in a guest_memfd" : NULL;
}

static double remote_part(const struct numa_demand *lodger)
{
	return 1 - memory_part_on(&lodger->memory, lodger->preferred);
}

/* Without @vm. */
static int read_lodging(const struct scx_roster *roster, const struct sched_bpf *sched,
			const struct listed_vm *vm, struct numa_host *lodging)
{
	const struct layout *layout = &sched->rodata->settings.layout;
	int err = nodes_read_memory("/", lodging->memory);

	array_for_each(extent, layout->domains, layout->nr_domains)
		array_for_each(cpu, extent->cpu_at, extent->node < MAX_NODES ? extent->size : 0)
			CPU_SET(*cpu, &lodging->cpus[extent->node]);
	array_for_each(other, roster->vms, roster->nr_vms) {
		const struct numa_demand *lodger = &other->home.lodger;

		if (other == vm)
			continue;
		preferred_add_load(lodging, lodger->preferred, lodger->load);
		for (uint64_t nodes = other->home.awaits_move ? lodger->preferred : 0; nodes;
		     nodes &= nodes - 1) {
			uint64_t *room = &lodging->memory[lowest_bit(nodes)].room_bytes;

			*room = excess(*room,
				       (uint64_t)(remote_part(lodger) * (double)lodger->bytes) /
					       count_bits(lodger->preferred));
		}
	}
	return err;
}

static void review(struct scx_roster *roster, const struct sched_bpf *sched, struct listed_vm *vm)
{
	const bool may_leave = !vm->home.is_lodged || !clock_ms_until(roster->homes.rebalance_ms);
	struct vm_home *home = &vm->home;
	const char *why_not = examine(sched, vm);
	struct numa_host lodging = { 0 };
	uint64_t nodes = 0;

	if (!why_not && read_lodging(roster, sched, vm, &lodging))
		why_not = "the nodes' free memory is unknown";
	if (!why_not)
		nodes = preferred_choose(&lodging, &home->lodger, may_leave, &why_not);
	home->review_ms = clock_now_ms() + (nodes ? REVIEW_MS : RETRY_MS);
	if (nodes && nodes != home->lodger.preferred && home->is_lodged)
		roster->homes.rebalance_ms = clock_now_ms() + REBALANCE_MS;
	home->is_lodged = nodes;
	if (!nodes) {
		leave_alone(sched, vm, why_not);
		return;
	}
	home->lodger.preferred = nodes;
	home->why_not = NULL;
	home->awaits_move = remote_part(&home->lodger) > 1 - LOCAL_ENOUGH;
	if (!home->awaits_move)
		tell_scheduler(sched, vm, nodes);
}

static int measure(int proc_fd, struct listed_vm *vm)
{
	struct vm_home *home = &vm->home;
	const int64_t now_ms = clock_now_ms();
	struct task_stat stat;
	int err = memory_sample(proc_fd, vm->pid, &home->lodger.memory)
			  ?: task_stat_read(proc_fd, vm->pid, &stat);

	if (err)
		return err;
	if (!home->looked_ms)
		home->review_ms = now_ms + FIRST_REVIEW_MS;
	else if (now_ms > home->looked_ms)
		home->lodger.load = (double)excess(stat.run_ns, home->run_ns) /
				    (double)((now_ms - home->looked_ms) * MSEC);
	home->looked_ms = now_ms;
	home->run_ns = stat.run_ns;
	return 0;
}

void scx_homes_look(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd,
		    struct listed_vm *vm)
{
	struct vm_home *home = &vm->home;
	int err = measure(proc_fd, vm);
	const char *why_not;

	if (err == -EAGAIN)
		vm->pause_ms = 0; /* The result may be there by the next pass. */
	else if (err && !file_is_gone(err))
		log_debug("cannot find the memory of pid %d: %s", vm->pid, strerror(-err));
	if (err || home->awaits_move)
		return;
	why_not = why_not_move(&roster->homes, sched, vm->pid);
	home->is_lodged &= !why_not;
	/* A guest that grows may do so on any node. */
	if (!why_not && (!clock_ms_until(home->review_ms) ||
			 (home->is_lodged && !home->why_not &&
			  remote_part(&home->lodger) > 2 * (1 - LOCAL_ENOUGH))))
		review(roster, sched, vm);
	else if (!home->is_lodged)
		leave_alone(sched, vm, why_not ?: home->why_not);
}

/* The busiest gains most. */
static struct listed_vm *next_to_move(const struct scx_roster *roster)
{
	struct listed_vm *next = NULL;

	array_for_each(vm, roster->vms, roster->nr_vms)
		if (vm->home.awaits_move &&
		    (!next || vm->home.lodger.load > next->home.lodger.load))
			next = vm;
	return next;
}

static void end_move(struct scx_homes *homes, const struct sched_bpf *sched, int proc_fd,
		     struct listed_vm *vm, const char *why_not)
{
	struct vm_home *home = &vm->home;
	cpu_set_t nodes = cpus_from_word(home->lodger.preferred);

	homes->moving = 0;
	home->awaits_move = false;
	/* Then the next look judges it. */
	if (memory_sample(proc_fd, vm->pid, &home->lodger.memory) && !why_not)
		return;
	log_info("pid %d has %.0f%% of its memory on node %s%s%s", vm->pid,
		 100 - 100 * remote_part(&home->lodger), cpus_format(&nodes).text,
		 why_not ? ": " : "", why_not ?: "");
	home->why_not = remote_part(&home->lodger) > 1 - LOCAL_ENOUGH
				? why_not ?: "the rest of its pages cannot move"
				: NULL;
	home->is_lodged = remote_part(&home->lodger) < 0.5 && !homes->move.is_futile;
	if (!home->is_lodged)
		leave_alone(sched, vm, home->why_not);
}

void scx_homes_move(struct scx_roster *roster, const struct sched_bpf *sched, int proc_fd)
{
	struct scx_homes *homes = &roster->homes;
	struct listed_vm *vm = ARRAY_FIND_ID(roster->vms, roster->nr_vms, homes->moving);
	const char *why_not;
	int err;

	if (vm && homes->is_stepping) {
		err = mover_step(proc_fd, vm->pid, &homes->move);
		if (err == -EAGAIN && clock_ms_until(homes->step_ms + STEP_PATIENCE_MS))
			return;
		vm->home.moved_bytes += err ? 0 : homes->move.moved_bytes;
		if (!err && !homes->move.is_futile)
			tell_scheduler(sched, vm, homes->move.nodes);
		if (err || homes->move.has_ended)
			end_move(homes, sched, proc_fd, vm,
				 err ? "the kernel would not move its pages" : homes->move.why_not);
	}
	homes->is_stepping = false;
	if (!vm || !vm->home.awaits_move) {
		vm = next_to_move(roster);
		homes->moving = vm ? vm->pid : 0;
		homes->move = (struct move){ .nodes = vm ? vm->home.lodger.preferred : 0 };
	}
	if (!vm || clock_ms_until(homes->step_ms + STEP_MS))
		return;
	why_not = why_not_move(homes, sched, vm->pid);
	if (why_not) {
		vm->home.is_lodged = false;
		leave_alone(sched, vm, why_not);
		return;
	}
	homes->is_stepping = true;
	homes->step_ms = clock_now_ms();
	mover_step(proc_fd, vm->pid, &homes->move);
}

void scx_homes_forget(const struct sched_bpf *sched, struct listed_vm *vm)
{
	tell_scheduler(sched, vm, 0);
}

void scx_homes_report(const struct scx_roster *roster, struct sched_report *report)
{
	array_for_each(vm, report->vms, report->nr_vms) {
		const struct listed_vm *listed =
			ARRAY_FIND_ID(roster->vms, roster->nr_vms, vm->pid);

		if (!listed || !listed->home.looked_ms)
			continue;
		vm->numa = (struct sched_numa){ .is_known = true,
						.is_moving = listed->home.awaits_move,
						.nodes = listed->home.lodger.preferred,
						.moved_bytes = listed->home.moved_bytes };
		text_copy(vm->numa.why_not, sizeof(vm->numa.why_not), listed->home.why_not ?: "");
	}
}
