// SPDX-License-Identifier: GPL-2.0-only
#include "host/threads.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/text.h"
#include "host/limits.h"
#include "host/vmm.h"

/* The line lists its id in each nested pid namespace. */
static pid_t innermost_pid(const char *status, pid_t pid)
{
	const char *ids = text_value_of(status, "NSpid:");
	unsigned int id = pid;

	while (ids && text_take_number(&ids, &id))
		ids += *ids == '\t';
	return id;
}

uint64_t threads_allowed_nodes(const char *status)
{
	const cpu_set_t nodes = cpus_parse(text_value_of(status, "Mems_allowed_list:") ?: "0-63");

	return cpus_first_word(&nodes);
}

uint64_t threads_resident_bytes(const char *status)
{
	return 1024 * (text_number_of(status, "VmRSS:") + text_number_of(status, "HugetlbPages:"));
}

static cpu_set_t allowed_cpus(const char *status)
{
	return cpus_parse(text_value_of(status, "Cpus_allowed_list:") ?: "");
}

cpu_set_t threads_vcpu_cpus(const char *root, const struct sched_vm *vm)
{
	cpu_set_t all = { 0 };

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		AUTO_CLOSE int fd =
			file_open_dir(AT_FDCWD, "%s/proc/%d/task/%d", root, vm->pid, vcpu->tid);
		AUTO_FREE char *status = NULL;
		const cpu_set_t cpus =
			allowed_cpus(file_read(fd, "status", &status, NULL) ? "" : status);

		CPU_OR(&all, &all, &cpus);
	}
	return all;
}

/* A thread that exits meanwhile is left out. */
static int add_thread(int root_fd, int task_fd, struct snapshot_vm *vm,
		      struct snapshot_thread thread)
{
	AUTO_CLOSE int fd = file_open_dir(task_fd, "%d", thread.tid);
	AUTO_FREE char *status = NULL, *cgroups = NULL;
	int err = fd < 0 ? fd : file_read_value(fd, "comm", thread.name, sizeof(thread.name));

	err = err ?: file_read(fd, "status", &status, NULL);
	if (err)
		return file_is_gone(err) ? 0 : err;
	thread.cpus = allowed_cpus(status);
	if (thread.tid == vm->pid) {
		thread.kind = THREAD_MAIN;
		vm->inner_pid = innermost_pid(status, vm->pid);
		vm->allowed_nodes = threads_allowed_nodes(status);
		vm->memory_bytes = threads_resident_bytes(status);
	} else if (thread.kind == THREAD_OTHER) {
		thread.kind = vmm_helper_kind(thread.name);
	}

	/* A kernel without cgroups has no such file, and no limits. */
	thread.cgroup = NO_CGROUP;
	err = file_read(fd, "cgroup", &cgroups, NULL)
		      ?: limits_place(root_fd, vm, &thread, cgroups);
	if (err && !file_is_gone(err))
		return err;
	return ARRAY_APPEND(vm->threads, vm->nr_threads, thread);
}

int threads_list(int root_fd, int task_fd, struct snapshot_vm *vm)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	unsigned int tid;
	int err = file_list_dir(task_fd, ".", &dir);

	while (!err && (entry = readdir(dir)))
		if (text_match_number(entry->d_name, "", "", &tid))
			err = add_thread(root_fd, task_fd, vm,
					 (struct snapshot_thread){ .tid = tid, .pid = vm->pid });
	ARRAY_SORT_BY_ID(vm->threads, vm->nr_threads);
	return err;
}

int threads_adopt(int root_fd, struct snapshot_vm *vm, pid_t pid, enum thread_kind kind)
{
	AUTO_CLOSE int task_fd = -1;
	int err;

	if (vm_find_thread(vm, pid))
		return 0;
	task_fd = file_open_dir(root_fd, "proc/%d/task", pid);
	if (task_fd < 0)
		return file_is_gone(task_fd) ? 0 : task_fd;
	err = add_thread(root_fd, task_fd, vm,
			 (struct snapshot_thread){ .tid = pid, .pid = pid, .kind = kind });
	ARRAY_SORT_BY_ID(vm->threads, vm->nr_threads);
	return err;
}

void threads_link_vcpus(struct snapshot_vm *vm)
{
	vm->nr_unknown_vcpus = 0;
	for (size_t i = 0; i < vm->nr_vcpus; i++) {
		struct snapshot_thread *thread = vm_find_thread(vm, vm->vcpus[i].tid);

		if (thread) {
			thread->kind = THREAD_VCPU;
			thread->vcpu = i;
		}
		vm->nr_unknown_vcpus += !thread;
	}
}
