// SPDX-License-Identifier: GPL-2.0-only
#include "host/vm.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/errand.h"
#include "base/file.h"
#include "base/text.h"
#include "host/kvm_stats.h"
#include "host/threads.h"
#include "host/vcpu_threads.h"
#include "host/vmm.h"

_Static_assert(sizeof(struct vm_identity) <= ERRAND_MAX_RESULT, "an errand's result");

/* Each VM may run in a folder of its own, where all their sockets have the same name. */
static void complete_socket_path(int pid_fd, struct vm_identity *identity)
{
	AUTO_FREE char *path = NULL;
	char folder[PATH_MAX] = "";

	if (identity->name[0] != '/' && readlinkat(pid_fd, "cwd", folder, sizeof(folder) - 1) > 0 &&
	    asprintf(&path, "%s/%s", strcmp(folder, "/") ? folder : "",
		     text_after(identity->name, "./") ?: identity->name) > 0)
		text_copy(identity->name, sizeof(identity->name), path);
}

static int identify_by(int pid_fd, const char *cmdline, size_t size, struct vm_identity *ret)
{
	char comm[64];
	int err = file_read_value(pid_fd, "comm", comm, sizeof(comm));

	if (err)
		return err;
	*ret = vmm_identify(cmdline, size, comm);
	if (ret->is_named_by_socket)
		complete_socket_path(pid_fd, ret);
	return 0;
}

static int read_identity(int pid_fd, pid_t pid, void *ret)
{
	AUTO_FREE char *cmdline = NULL;
	size_t size;
	int err = file_read(pid_fd, "cmdline", &cmdline, &size);

	return err ?: identify_by(pid_fd, cmdline, size, ret);
}

int vm_identify(const char *root, pid_t pid, struct vm_identity *ret)
{
	AUTO_CLOSE int pid_fd = file_open_dir(AT_FDCWD, "%s/proc/%d", root, pid);

	return pid_fd < 0 ? pid_fd : errand_run(read_identity, pid_fd, pid, ret, sizeof(*ret));
}

static int name_vm(int pid_fd, struct snapshot_vm *vm)
{
	int err = errand_run(read_identity, pid_fd, vm->pid, &vm->identity, sizeof(vm->identity));

	vm->unnamed = err == -EAGAIN;
	return vm->unnamed ? identify_by(pid_fd, "", 0, &vm->identity) : err;
}

/* Finds a vCPU by KVM's id, or adds it. Returns NULL without memory. */
static struct snapshot_vcpu *vcpu_with_id(struct snapshot_vm *vm, unsigned int id)
{
	const struct snapshot_vcpu added = { .id = id, .fd = -1, .stats_fd = -1 };

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		if (vcpu->id == id)
			return vcpu;
	return ARRAY_APPEND(vm->vcpus, vm->nr_vcpus, added) ? NULL : &vm->vcpus[vm->nr_vcpus - 1];
}

static int note_descriptor(struct snapshot_vm *vm, int fd, const char *target)
{
	struct snapshot_vcpu *vcpu;
	unsigned int id;
	bool is_stats = text_match_number(target, "anon_inode:kvm-vcpu-stats:", "", &id);

	if (strcmp(target, "anon_inode:kvm-vm") == 0 && vm->fd < 0)
		vm->fd = fd;
	vm->has_device |= text_after(target, "/dev/vfio/") || text_after(target, "/dev/vhost-vdpa");
	vm->has_private_memory |= !!strstr(target, "[kvm-gmem]");
	if (!is_stats && !text_match_number(target, "anon_inode:kvm-vcpu:", "", &id))
		return 0;
	vcpu = vcpu_with_id(vm, id);
	if (!vcpu)
		return -ENOMEM;
	if (is_stats)
		vcpu->stats_fd = fd;
	else if (vcpu->fd < 0) /* The VMM may have duplicated it. */
		vcpu->fd = fd;
	return 0;
}

/* Any process can take a VMM's name, but only KVM hands out these descriptors. */
static int read_descriptors(int pid_fd, struct snapshot_vm *vm, bool *ret_opened_kvm)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	int err = file_list_dir(pid_fd, "fd", &dir);

	while (!err && (entry = readdir(dir))) {
		char target[64] = "";
		unsigned int fd;

		if (!text_match_number(entry->d_name, "", "", &fd))
			continue;
		if (readlinkat(dirfd(dir), entry->d_name, target, sizeof(target) - 1) < 0)
			err = errno == ENOENT || errno == ENAMETOOLONG ? 0 : -errno;
		else
			err = note_descriptor(vm, fd, target);
		*ret_opened_kvm |= strcmp(target, "/dev/kvm") == 0;
	}
	return err;
}

/* An emulator holds nothing of the kernel's, so its program has to do. */
static bool runs_an_emulator(int pid_fd)
{
	char program[PATH_MAX];
	ssize_t length = readlinkat(pid_fd, "exe", program, sizeof(program) - 1);

	if (length < 0)
		return false;
	program[length] = '\0';
	return vmm_is_system_emulator(program);
}

static int prove(int pid_fd, struct snapshot_vm *vm)
{
	bool opened_kvm = false;
	int err = read_descriptors(pid_fd, vm, &opened_kvm);

	if (vm->sched && err != -ENOMEM)
		return 0;
	if (err || vm->fd >= 0 || vm->nr_vcpus)
		return err;
	vm->emulated = !opened_kvm && runs_an_emulator(pid_fd);
	return vm->emulated ? 0 : -ENODEV;
}

/* The command line does not tell of vCPUs that were added later; their threads' names may. */
static int add_emulated_vcpus(struct snapshot_vm *vm)
{
	unsigned int nr_vcpus = vm->identity.nr_vcpus, index;

	array_for_each(thread, vm->threads, vm->nr_threads)
		if (thread->tid != vm->pid && vmm_names_vcpu(thread->name, &index) &&
		    index == nr_vcpus)
			nr_vcpus++;
	for (unsigned int id = 0; id < nr_vcpus; id++)
		if (!vcpu_with_id(vm, id))
			return -ENOMEM;
	return 0;
}

static int compare_vcpu_ids(const void *left, const void *right)
{
	const struct snapshot_vcpu *a = left, *b = right;

	return COMPARE(a->id, b->id);
}

/* The scheduler knows better, though not of descriptors. */
static int take_schedulers_vcpus(struct snapshot_vm *vm)
{
	AUTO_FREE struct snapshot_vcpu *found = TAKE(vm->vcpus);
	const size_t nr_found = TAKE(vm->nr_vcpus);
	int err = 0;

	array_for_each(known, vm->sched->vcpus, vm->sched->nr_vcpus) {
		struct snapshot_vcpu vcpu = { known->index, known->tid, known, known->id,
					      -1,	    -1,		{ 0 } };
		const struct snapshot_vcpu *same =
			array_find(&vcpu, found, nr_found, sizeof(vcpu), compare_vcpu_ids);

		if (same)
			vcpu.stats_fd = same->stats_fd;
		err = err ?: ARRAY_APPEND(vm->vcpus, vm->nr_vcpus, vcpu);
	}
	return err;
}

static int find_vcpus(int root_fd, int task_fd, struct snapshot_vm *vm)
{
	int err = vm->emulated ? add_emulated_vcpus(vm) : 0;

	array_sort(vm->vcpus, vm->nr_vcpus, sizeof(*vm->vcpus), compare_vcpu_ids);
	if (vm->sched)
		return take_schedulers_vcpus(vm);
	for (size_t i = 0; i < vm->nr_vcpus; i++)
		vm->vcpus[i].index = i;
	vcpu_threads_find(root_fd, task_fd, vm);
	return err;
}

int vm_examine(int root_fd, pid_t pid, const struct sched_vm *sched, struct snapshot_vm *ret)
{
	/* Reads through this descriptor fail, rather than mislead, if the pid is reused. */
	AUTO_CLOSE int pid_fd = file_open_dir(root_fd, "proc/%d", pid), task_fd = -1;
	AUTO(vm_free) struct snapshot_vm vm = { .pid = pid, .fd = -1, .sched = sched };
	int err = pid_fd < 0 ? pid_fd : prove(pid_fd, &vm);

	err = err ?: name_vm(pid_fd, &vm);
	if (err)
		return err;
	task_fd = file_open_dir(pid_fd, "task");
	err = task_fd < 0 ? task_fd : threads_list(root_fd, task_fd, &vm);
	if (err)
		return err;
	kvm_stats_find_debugfs(root_fd, &vm);
	err = find_vcpus(root_fd, task_fd, &vm);
	if (err)
		return err;

	threads_link_vcpus(&vm);
	array_for_each(group, vm.cgroups, vm.nr_cgroups)
		vmm_note_cgroup(&vm.identity, group->path);
	*ret = TAKE(vm);
	return 0;
}
