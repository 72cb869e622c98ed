// SPDX-License-Identifier: GPL-2.0-only
#include "numa/process.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/errand.h"
#include "base/file.h"
#include "base/text.h"
#include "host/task_stat.h"
#include "host/threads.h"
#include "host/vm.h"

/* In CPUs. A process that is no VM and runs less than this gains too little from a move. */
#define MIN_LOAD 0.1
/* Of such a process. Most of a sample misses where little of the address space is in use. */
#define MIN_SAMPLED_PAGES 16

#define NOT_NOW "it cannot be examined just now"

_Static_assert(sizeof(struct numa_sample) <= ERRAND_MAX_RESULT, "an errand's result");

static int read_stat(pid_t pid, struct task_stat *ret)
{
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "/proc");

	return proc_fd < 0 ? proc_fd : task_stat_read(proc_fd, pid, ret);
}

static int take_sample(int pid_fd, pid_t pid, void *ret)
{
	AUTO_FREE char *maps = NULL, *cmdline = NULL;
	struct numa_sample *sample = ret;
	struct virtual_nodes *layout = &sample->layout;
	struct task_stat stat;
	size_t size;
	int err = read_stat(pid, &stat) ?: file_read(pid_fd, "maps", &maps, NULL);

	err = err ?: file_read(pid_fd, "cmdline", &cmdline, &size);
	if (err)
		return err;
	sample->start_ticks = stat.start_ticks;
	sample->run_ns = stat.run_ns;
	sample->has_vcpus = strstr(maps, "anon_inode:kvm-vcpu");
	*layout = virtual_nodes_find((struct cmdline){ cmdline, cmdline + size }, maps);
	if (!layout->nr)
		layout->ranges[layout->nr++] = MEMORY_EVERYWHERE;
	return memory_sample_ranges(pid, maps, layout->ranges, layout->nr, sample->memory);
}

int process_sample(pid_t pid, struct numa_sample *ret)
{
	AUTO_CLOSE int pid_fd = file_open_dir(AT_FDCWD, "/proc/%d", pid);

	return pid_fd < 0 ? pid_fd : errand_run(take_sample, pid_fd, pid, ret, sizeof(*ret));
}

bool process_matches(const struct numa_process *process, const struct numa_sample *sample)
{
	if (process->start_ticks != sample->start_ticks || process->nr_groups != sample->layout.nr)
		return false;
	for (size_t i = 0; i < process->nr_groups; i++)
		if (process->groups[i].range.start != sample->layout.ranges[i].start)
			return false;
	return true;
}

void process_note(struct numa_process *process, const struct numa_sample *sample, int64_t now_ms)
{
	struct memory_sample *all = &process->demand.memory;

	*all = (struct memory_sample){ 0 };
	for (size_t i = 0; i < process->nr_groups; i++) {
		process->groups[i].memory = sample->memory[i];
		all->pages_in_all += sample->memory[i].pages_in_all;
		for (unsigned int node = 0; node < MAX_NODES; node++)
			all->pages[node] += sample->memory[i].pages[node];
	}
	if (process->sampled_ms && now_ms > process->sampled_ms)
		process->demand.load = (double)excess(sample->run_ns, process->run_ns) /
				       (double)((now_ms - process->sampled_ms) * MSEC);
	process->sampled_ms = now_ms;
	process->run_ns = sample->run_ns;
	process->has_vcpus = sample->has_vcpus;
}

bool process_is_alive(const struct numa_process *process)
{
	struct task_stat stat;

	return !read_stat(process->pid, &stat) && stat.start_ticks == process->start_ticks;
}

static cpu_set_t cpus_of_vcpus(const struct snapshot_vm *vm, const cpu_set_t *vcpus)
{
	cpu_set_t cpus = { 0 };

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->kind == THREAD_VCPU && CPU_ISSET(vm->vcpus[thread->vcpu].index, vcpus))
			CPU_OR(&cpus, &cpus, &thread->cpus);
	return cpus;
}

static const char *examine_vm(struct numa_process *process, const struct snapshot_vm *vm,
			      const struct numa_host *host)
{
	process->demand.nr_cpus = vm->nr_vcpus;
	process->demand.cpus = vm_cpus(vm);
	process->demand.allowed_nodes = vm->allowed_nodes;
	process->demand.bytes = vm->memory_bytes;
	array_for_each(group, process->groups, process->nr_groups) {
		const cpu_set_t cpus = cpus_of_vcpus(vm, &group->vcpus);

		group->allowed_nodes = preferred_nodes_of(host, &cpus) & vm->allowed_nodes;
	}
	if (vm->identity.nr_nodes > 1 && process->nr_groups == 1)
		return "its virtual nodes cannot be told apart";
	if (vm->has_device)
		return "a passed-through device pins its pages";
	return vm->has_private_memory ? "its pages are in a guest_memfd" : NULL;
}

/* A program that pins its threads apart has put its pages beside them. */
static const char *examine_threads(int pid_fd, struct numa_demand *demand,
				   const struct numa_host *host)
{
	AUTO_CLOSEDIR DIR *tasks = NULL;
	uint64_t common_nodes = ~0ULL;
	unsigned int tid;

	if (file_list_dir(pid_fd, "task", &tasks))
		return NOT_NOW;
	CPU_ZERO(&demand->cpus);
	for (const struct dirent *entry; (entry = readdir(tasks));) {
		cpu_set_t cpus;
		int policy;

		if (!text_match_number(entry->d_name, "", "", &tid) ||
		    sched_getaffinity((pid_t)tid, sizeof(cpus), &cpus))
			continue;
		policy = sched_getscheduler((pid_t)tid) & ~SCHED_RESET_ON_FORK;
		if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE)
			return "it has a real-time thread, which a move would stall";
		CPU_OR(&demand->cpus, &demand->cpus, &cpus);
		common_nodes &= preferred_nodes_of(host, &cpus);
	}
	demand->allowed_nodes &= common_nodes;
	return common_nodes ? NULL : "its threads are pinned to different nodes";
}

static const char *examine_other(struct numa_process *process, int root_fd,
				 const struct numa_host *host)
{
	AUTO_CLOSE int pid_fd = file_open_dir(root_fd, "proc/%d", process->pid);
	struct numa_demand *demand = &process->demand;
	AUTO_FREE char *status = NULL;

	if (demand->load < MIN_LOAD)
		return "it is nearly idle";
	if (demand->memory.pages_in_all < MIN_SAMPLED_PAGES)
		return "its pages are too sparse to be sampled";
	if (process->has_vcpus || process->nr_groups > 1)
		return "it is a VM that the scheduler does not know";
	if (file_read(pid_fd, "status", &status, NULL))
		return NOT_NOW;
	demand->nr_cpus = (unsigned int)ceil(demand->load);
	demand->allowed_nodes = threads_allowed_nodes(status);
	demand->bytes = threads_resident_bytes(status);
	return examine_threads(pid_fd, demand, host);
}

const char *process_examine(struct numa_process *process, const struct sched_vm *known,
			    const struct numa_host *host)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "/");
	AUTO(vm_free) struct snapshot_vm vm = { 0 };

	if (!known)
		return examine_other(process, root_fd, host);
	if (vm_examine(root_fd, process->pid, known, &vm) || vm.unnamed)
		return NOT_NOW;
	return examine_vm(process, &vm, host);
}
