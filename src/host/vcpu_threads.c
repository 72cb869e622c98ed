// SPDX-License-Identifier: GPL-2.0-only
/*
 * No one source works everywhere: debugfs may be unmounted, a running thread shows no system call,
 * and QEMU names its threads only on request. They are tried from the surest to the weakest.
 */
#include "host/vcpu_threads.h"

#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "host/kvm_stats.h"
#include "host/task_stat.h"
#include "host/vmm.h"

struct search {
	int task_fd;
	struct snapshot_vm *vm;
	size_t nr_unknown;   /* vCPUs without a thread */
	size_t nr_ended;     /* of those, the ones whose thread debugfs names, and that is gone */
	bool trusts_debugfs; /* since one of its ids was ours too */
};

static bool is_claimed(const struct snapshot_vm *vm, pid_t tid)
{
	for (size_t i = 0; i < vm->nr_vcpus; i++)
		if (vm->vcpus[i].tid == tid)
			return true;
	return false;
}

static void claim(struct search *search, size_t index, pid_t tid)
{
	struct snapshot_vm *vm = search->vm;

	if (index >= vm->nr_vcpus || vm->vcpus[index].tid || is_claimed(vm, tid))
		return;
	vm->vcpus[index].tid = tid;
	search->nr_unknown--;
}

/* Its ids are those of the host's pid namespace, which need not be ours. */
static void try_debugfs(struct search *search, int root_fd)
{
	const struct snapshot_vm *vm = search->vm;
	AUTO_CLOSE int fd = kvm_stats_open_debugfs(root_fd, vm);

	for (size_t i = 0; fd >= 0 && i < vm->nr_vcpus; i++) {
		unsigned int tid;
		char path[32];

		snprintf(path, sizeof(path), "vcpu%u/pid", vm->vcpus[i].id);
		if (file_read_number(fd, path, &tid) || !tid)
			continue;
		if (vm_find_thread(vm, tid)) {
			claim(search, i, tid);
			search->trusts_debugfs = true;
		} else {
			search->nr_ended++;
		}
	}
}

/* A halted vCPU's thread sleeps in ioctl(fd, KVM_RUN). */
static void try_syscall(struct search *search, const struct snapshot_thread *thread)
{
	char path[32], line[64], *rest;
	struct task_stat stat;
	long fd;

	snprintf(path, sizeof(path), "%d/syscall", thread->tid);
	if (file_read_value(search->task_fd, path, line, sizeof(line)) ||
	    strtol(line, &rest, 10) != SYS_ioctl)
		return;
	fd = strtol(rest, &rest, 16);
	if (strtoul(rest, NULL, 16) != KVM_RUN)
		return;
	/* KVM starts a worker inside the first KVM_RUN, which shows that call for ever. */
	if (task_stat_read(search->task_fd, thread->tid, &stat) || stat.kernel_worker)
		return;
	for (size_t i = 0; i < search->vm->nr_vcpus; i++)
		if (search->vm->vcpus[i].fd == fd)
			claim(search, i, thread->tid);
}

/* A name that was merely inherited from the process says nothing. */
static bool is_named_as_vcpu(const struct snapshot_vm *vm, const struct snapshot_thread *thread,
			     unsigned int *ret_index)
{
	const struct snapshot_thread *leader = vm_find_thread(vm, vm->pid);

	return leader && vmm_names_vcpu(thread->name, ret_index) &&
	       strcmp(thread->name, leader->name) != 0;
}

static void try_name(struct search *search, const struct snapshot_thread *thread)
{
	unsigned int index;

	if (is_named_as_vcpu(search->vm, thread, &index))
		claim(search, index, thread->tid);
}

static bool is_unclaimed_and_has_run_a_guest(const struct search *search, pid_t tid)
{
	struct task_stat stat;

	return !is_claimed(search->vm, tid) && task_stat_read(search->task_fd, tid, &stat) == 0 &&
	       stat.has_run_a_guest;
}

/* VMMs start their vCPU threads in order, so if the numbers agree, the rest can be paired off. */
static void try_guest_time(struct search *search)
{
	const struct snapshot_vm *vm = search->vm;
	size_t nr_candidates = 0, next = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		nr_candidates += is_unclaimed_and_has_run_a_guest(search, thread->tid);
	if (nr_candidates != search->nr_unknown)
		return;
	array_for_each(thread, vm->threads, vm->nr_threads) {
		while (next < vm->nr_vcpus && vm->vcpus[next].tid)
			next++;
		if (is_unclaimed_and_has_run_a_guest(search, thread->tid))
			claim(search, next, thread->tid);
	}
}

static void try_each_thread(struct search *search,
			    void (*try)(struct search *, const struct snapshot_thread *))
{
	for (size_t i = 0; search->nr_unknown && i < search->vm->nr_threads; i++)
		try(search, &search->vm->threads[i]);
}

/*
 * KVM cannot destroy a vCPU, so the VMM keeps the descriptor of one that is unplugged, and only
 * ends its thread. That shows where the VMM names its vCPUs' threads, or where debugfs does.
 */
static bool rest_is_unplugged(const struct search *search)
{
	const struct snapshot_vm *vm = search->vm;
	bool names_threads = false;
	unsigned int index;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const bool is_named = is_named_as_vcpu(vm, thread, &index);

		if (is_claimed(vm, thread->tid))
			names_threads |= is_named;
		else if ((is_named && index >= vm->nr_vcpus) ||
			 is_unclaimed_and_has_run_a_guest(search, thread->tid))
			return false;
	}
	return names_threads || (search->trusts_debugfs && search->nr_ended >= search->nr_unknown);
}

static void drop_threadless(struct snapshot_vm *vm)
{
	size_t nr = 0;

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		if (vcpu->tid)
			vm->vcpus[nr++] = *vcpu;
	vm->nr_vcpus = nr;
}

void vcpu_threads_find(int root_fd, int task_fd, struct snapshot_vm *vm)
{
	struct search search = { .task_fd = task_fd, .vm = vm, .nr_unknown = vm->nr_vcpus };

	if (!vm->emulated) {
		try_debugfs(&search, root_fd);
		try_each_thread(&search, try_syscall);
	}
	try_each_thread(&search, try_name);
	if (search.nr_unknown && !vm->emulated)
		try_guest_time(&search);
	if (search.nr_unknown && !vm->emulated && rest_is_unplugged(&search))
		drop_threadless(vm);
}
