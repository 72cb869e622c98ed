// SPDX-License-Identifier: GPL-2.0-only
/*
 * No one source works everywhere: debugfs may be unmounted, a running thread shows no system call,
 * and QEMU names its threads only on request. They are tried from the surest to the weakest.
 */
#include "host/vcpu_threads.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define STAT_STATE_FIELD 3
#define STAT_GUEST_TIME_FIELD 43

struct search {
	const char *root;
	int pid_fd;
	struct host_vm *vm;
	size_t nr_unknown; /* vCPUs without a thread */
	pid_t *tids;	   /* sorted */
	size_t nr_tids;
};

static bool is_claimed(const struct host_vm *vm, pid_t tid)
{
	for (size_t i = 0; i < vm->nr_vcpus; i++)
		if (vm->vcpus[i].tid == tid)
			return true;
	return false;
}

static void claim(struct search *search, size_t index, pid_t tid)
{
	struct host_vm *vm = search->vm;

	if (index >= vm->nr_vcpus || vm->vcpus[index].tid || is_claimed(vm, tid))
		return;
	vm->vcpus[index].tid = tid;
	search->nr_unknown--;
}

static int read_thread_file(const struct search *search, pid_t tid, const char *name, char *buffer,
			    size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "task/%d/%s", tid, name);
	return file_read_value(search->pid_fd, path, buffer, size);
}

/* KVM names a VM's directory after the thread that created it, which may be any of them. */
static void try_debugfs(struct search *search, pid_t creator)
{
	const struct host_vm *vm = search->vm;
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/sys/kernel/debug/kvm/%d-%d", search->root,
					  creator, vm->fd);

	for (size_t i = 0; fd >= 0 && i < vm->nr_vcpus; i++) {
		unsigned int tid;
		char path[32];

		snprintf(path, sizeof(path), "vcpu%u/pid", vm->vcpus[i].id);
		if (file_read_number(fd, path, &tid) == 0 && tid)
			claim(search, i, tid);
	}
}

/* A halted vCPU's thread sleeps in ioctl(fd, KVM_RUN). */
static void try_syscall(struct search *search, pid_t tid)
{
	char line[64], *rest;
	long fd;

	if (read_thread_file(search, tid, "syscall", line, sizeof(line)) ||
	    strtol(line, &rest, 10) != SYS_ioctl)
		return;
	fd = strtol(rest, &rest, 16);
	if (strtoul(rest, NULL, 16) != KVM_RUN)
		return;
	for (size_t i = 0; i < search->vm->nr_vcpus; i++)
		if (search->vm->vcpus[i].fd == fd)
			claim(search, i, tid);
}

/* A name that was merely inherited from the process says nothing. */
static void try_name(struct search *search, pid_t tid)
{
	char name[64], process_name[64];
	unsigned int index;

	if (read_thread_file(search, tid, "comm", name, sizeof(name)) ||
	    !vmm_names_vcpu(name, &index) ||
	    file_read_value(search->pid_fd, "comm", process_name, sizeof(process_name)))
		return;
	if (strcmp(name, process_name) != 0)
		claim(search, index, tid);
}

static bool has_run_a_guest(const struct search *search, pid_t tid)
{
	const char *field;
	char stat[1024];

	if (read_thread_file(search, tid, "stat", stat, sizeof(stat)))
		return false;
	/* The name, which comes before the state, may hold spaces and brackets. */
	field = strrchr(stat, ')');
	for (int i = STAT_STATE_FIELD; field && i <= STAT_GUEST_TIME_FIELD; i++)
		field = strchr(field + 1, ' ');
	return field && strtoull(field, NULL, 10);
}

/* VMMs start their vCPU threads in order, so if the numbers agree, the rest can be paired off. */
static void try_guest_time(struct search *search)
{
	size_t nr_candidates = 0;

	for (size_t i = 0; i < search->nr_tids; i++) {
		pid_t tid = search->tids[i];

		if (!is_claimed(search->vm, tid) && has_run_a_guest(search, tid))
			search->tids[nr_candidates++] = tid;
	}
	search->nr_tids = nr_candidates;
	if (nr_candidates != search->nr_unknown)
		return;
	for (size_t i = 0, next = 0; next < nr_candidates; i++)
		if (!search->vm->vcpus[i].tid)
			claim(search, i, search->tids[next++]);
}

static void try_each_thread(struct search *search, void (*try)(struct search *, pid_t))
{
	for (size_t i = 0; search->nr_unknown && i < search->nr_tids; i++)
		try(search, search->tids[i]);
}

static int compare_tids(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static int list_threads(struct search *search)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	unsigned int tid;
	int err = file_list_dir(search->pid_fd, "task", &dir);

	while (!err && (entry = readdir(dir)))
		if (text_match_number(entry->d_name, "", "", &tid))
			err = ARRAY_APPEND(search->tids, search->nr_tids, tid);
	array_sort(search->tids, search->nr_tids, sizeof(*search->tids), compare_tids);
	return err;
}

static void search_free(struct search *search)
{
	free(search->tids);
}

int vcpu_threads_find(const char *root, int pid_fd, struct host_vm *vm)
{
	AUTO(search_free) struct search search = { .root = root, .pid_fd = pid_fd, .vm = vm };
	int err = list_threads(&search);

	if (err)
		return err;
	search.nr_unknown = vm->nr_vcpus;
	try_each_thread(&search, try_debugfs);
	try_each_thread(&search, try_syscall);
	try_each_thread(&search, try_name);
	if (search.nr_unknown)
		try_guest_time(&search);
	return 0;
}
