// SPDX-License-Identifier: GPL-2.0-only
/*
 * Examining a process costs several times as much as reading its counters. So a large host
 * examines only those that are new or have changed their number of threads, and the rest in turn.
 */
#include "host/discovery.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"
#include "host/threads.h"
#include "host/vm.h"

/* Unchanged VMs that are examined again each second or snapshot, and as many other processes. */
#define REEXAMINED 16
/* Or else a scrape once a minute would examine them all. */
#define MAX_SECONDS_MADE_UP 8

struct pass {
	int root_fd;
	const struct snapshot *before;
	struct snapshot *snapshot;
	unsigned int seconds; /* since the snapshot before, and at least 1 */
	unsigned int nr_new;
};

/* What goes wrong with one process must not hide the others. */
static int unless_local(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ENOMEM ? err : 0;
}

static int add_process(struct snapshot *snapshot, int proc_fd, pid_t pid)
{
	struct snapshot_process process;
	struct task_stat stat;
	int err = task_stat_read(proc_fd, pid, &stat);

	snapshot->nr_denied += err == -EACCES || err == -EPERM;
	if (err)
		return unless_local(err);
	process = (struct snapshot_process){
		.pid = pid,
		.start_ticks = stat.start_ticks,
		.run_ns = stat.run_ns,
		.major_faults = stat.major_faults,
		.nr_threads = stat.nr_threads,
		.cpu = stat.cpu,
		.kernel = stat.kernel,
		.realtime = stat.realtime,
	};
	text_copy(process.name, sizeof(process.name), stat.name);
	return ARRAY_APPEND(snapshot->processes, snapshot->nr_processes, process);
}

static int list_processes(int root_fd, struct snapshot *snapshot)
{
	AUTO_CLOSEDIR DIR *proc = NULL;
	const struct dirent *entry;
	unsigned int pid;
	int err = file_list_dir(root_fd, "proc", &proc);

	while (!err && (entry = readdir(proc)))
		if (text_match_number(entry->d_name, "", "", &pid))
			err = add_process(snapshot, dirfd(proc), pid);
	ARRAY_SORT_BY_ID(snapshot->processes, snapshot->nr_processes);
	return err;
}

/* Whether the scheduler says of a process what it said when the process was examined. */
static bool scheduler_agrees(const struct snapshot_vm *old, const struct sched_vm *sched)
{
	if (!sched || !old || !old->sched)
		return !sched && !(old && old->sched);
	for (size_t i = 0; i < old->nr_vcpus && i < sched->nr_vcpus; i++)
		if (old->vcpus[i].tid != sched->vcpus[i].tid)
			return false;
	return old->nr_vcpus == sched->nr_vcpus;
}

static int carry_over(const struct snapshot_vm *old, const struct sched_vm *sched,
		      struct snapshot_vm *ret)
{
	int err = old ? vm_copy(old, ret) : -ENODEV;

	if (err || !sched)
		return err;
	ret->sched = sched;
	for (size_t i = 0; i < ret->nr_vcpus; i++)
		ret->vcpus[i].sched = &sched->vcpus[i];
	return 0;
}

static int add_if_vm(struct pass *pass, struct snapshot_process *process)
{
	const struct snapshot *before = pass->before;
	struct snapshot *snapshot = pass->snapshot;
	const struct snapshot_process *known =
		ARRAY_FIND_ID(before->processes, before->nr_processes, process->pid);
	const struct sched_vm *reported = sched_report_find_vm(&snapshot->sched, process->pid);
	const struct sched_vm *sched = reported && !reported->uncounted ? reported : NULL;
	const struct snapshot_vm *old = snapshot_find_vm(before, process->pid);
	const size_t nr_peers = old ? before->nr_vms : before->nr_processes - before->nr_vms;
	const unsigned int round = nr_peers / REEXAMINED + 1;
	AUTO(vm_free) struct snapshot_vm vm = { 0 };
	int err;

	/* Each begins at another point of the round, so that their turns are spread over it. */
	process->age = known ? known->age + pass->seconds : pass->nr_new++;
	if (known && known->start_ticks == process->start_ticks &&
	    known->age / round == process->age / round &&
	    known->nr_threads == process->nr_threads && scheduler_agrees(old, sched) &&
	    !(old && old->unnamed)) {
		process->denied = known->denied;
		err = carry_over(old, sched, &vm);
	} else {
		err = vm_examine(pass->root_fd, process->pid, sched, &vm);
		process->denied = err == -EACCES || err == -EPERM;
	}
	snapshot->nr_denied += process->denied;
	if (err)
		return unless_local(err);
	vm.start_ticks = process->start_ticks;
	if (vm.unnamed && old && old->start_ticks == vm.start_ticks)
		vm.identity = old->identity;
	if (old && old->start_ticks == vm.start_ticks && !vm.tagged_ms) {
		vm.tagged_ms = old->tagged_ms;
		if (vm_set_tags(&vm, old->tags))
			return -ENOMEM;
	}
	vm.steered = sched ? NULL : reported;
	return ARRAY_APPEND(snapshot->vms, snapshot->nr_vms, TAKE(vm));
}

/* A vhost worker is named after the thread that created it, which is mostly the first. */
static struct snapshot_vm *owner_of_vhost(const struct snapshot *snapshot, pid_t tid)
{
	struct snapshot_vm *owner = snapshot_find_vm(snapshot, tid);

	for (size_t i = 0; !owner && i < snapshot->nr_vms; i++)
		if (vm_find_thread(&snapshot->vms[i], tid))
			owner = &snapshot->vms[i];
	return owner;
}

/* A PIT's thread is named after a pid in the VMM's namespace, which VMs in others may share. */
static struct snapshot_vm *owner_of_timer(const struct snapshot *snapshot, pid_t inner_pid)
{
	struct snapshot_vm *owner = NULL;

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		if (vm->inner_pid != inner_pid || vm->emulated)
			continue;
		if (owner)
			return NULL;
		owner = vm;
	}
	return owner;
}

static int adopt_if_helper(int root_fd, struct snapshot *snapshot,
			   const struct snapshot_process *process)
{
	struct snapshot_vm *owner;
	enum thread_kind kind;
	unsigned int id;

	if (text_match_number(process->name, "vhost-", "", &id)) {
		kind = THREAD_VHOST;
		owner = owner_of_vhost(snapshot, id);
	} else if (text_match_number(process->name, "kvm-pit/", "", &id)) {
		kind = THREAD_TIMER;
		owner = owner_of_timer(snapshot, id);
	} else {
		return 0;
	}
	snapshot->nr_strays += !owner;
	return owner ? threads_adopt(root_fd, owner, process->pid, kind) : 0;
}

int discovery_run(int root_fd, const struct snapshot *before, struct snapshot *snapshot)
{
	const uint64_t elapsed_s = (clock_now_ns() - before->taken_ns) / SECOND;
	struct pass pass = { root_fd, before, snapshot,
			     lesser(greater(elapsed_s, 1), MAX_SECONDS_MADE_UP), 0 };
	int err = list_processes(root_fd, snapshot);

	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		if (!err && !process->kernel)
			err = add_if_vm(&pass, process);
	array_for_each(process, snapshot->processes, snapshot->nr_processes)
		if (!err && process->kernel)
			err = adopt_if_helper(root_fd, snapshot, process);
	return err;
}
