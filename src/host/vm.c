// SPDX-License-Identifier: GPL-2.0-only
#include "host/vm.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/vcpu_threads.h"

static int read_identity(int pid_fd, struct vm_identity *ret)
{
	AUTO_FREE char *cmdline = NULL;
	char comm[64];
	size_t size;
	int err;

	err = file_read_value(pid_fd, "comm", comm, sizeof(comm));
	if (err)
		return err;
	err = file_read(pid_fd, "cmdline", &cmdline, &size);
	if (err)
		return err;
	*ret = vmm_identify(cmdline, size, comm);
	return 0;
}

int vm_identify(const char *root, pid_t pid, struct vm_identity *ret)
{
	AUTO_CLOSE int pid_fd = file_open_dir(AT_FDCWD, "%s/proc/%d", root, pid);

	return pid_fd < 0 ? pid_fd : read_identity(pid_fd, ret);
}

static int add_vcpu(struct host_vm *vm, unsigned int id, int fd)
{
	const struct host_vcpu vcpu = { .id = id, .fd = fd };

	for (size_t i = 0; i < vm->nr_vcpus; i++)
		if (vm->vcpus[i].id == id)
			return 0; /* The VMM has duplicated the descriptor. */
	return ARRAY_APPEND(vm->vcpus, vm->nr_vcpus, vcpu);
}

static int compare_vcpus(const void *left, const void *right)
{
	const struct host_vcpu *a = left, *b = right;

	return COMPARE(a->id, b->id);
}

/* Any process can take a VMM's name, but only KVM hands out these descriptors. */
static int read_descriptors(int pid_fd, struct host_vm *vm)
{
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	int err = file_list_dir(pid_fd, "fd", &dir);

	while (!err && (entry = readdir(dir))) {
		char target[64] = "";
		unsigned int fd, id;

		if (!text_match_number(entry->d_name, "", "", &fd))
			continue;
		if (readlinkat(dirfd(dir), entry->d_name, target, sizeof(target) - 1) < 0)
			err = errno == ENOENT ? 0 : -errno;
		else if (strcmp(target, "anon_inode:kvm-vm") == 0)
			vm->fd = fd;
		else if (text_match_number(target, "anon_inode:kvm-vcpu:", "", &id))
			err = add_vcpu(vm, id, fd);
	}
	array_sort(vm->vcpus, vm->nr_vcpus, sizeof(*vm->vcpus), compare_vcpus);
	return err;
}

static void vm_free(struct host_vm *vm)
{
	free(vm->vcpus);
}

static int add_if_vm(struct host_vms *found, const char *root, pid_t pid)
{
	/* Reads through this descriptor fail, rather than mislead, if the pid is reused. */
	AUTO_CLOSE int pid_fd = file_open_dir(AT_FDCWD, "%s/proc/%d", root, pid);
	AUTO(vm_free) struct host_vm vm = { .pid = pid, .fd = -1 };
	int err;

	if (pid_fd < 0)
		return pid_fd;
	err = read_descriptors(pid_fd, &vm);
	if (err || (vm.fd < 0 && !vm.nr_vcpus))
		return err;
	err = read_identity(pid_fd, &vm.identity);
	if (err)
		return err;
	err = vcpu_threads_find(root, pid_fd, &vm);
	if (err)
		return err;
	return ARRAY_APPEND(found->vms, found->nr_vms, TAKE(vm));
}

static int compare_vms(const void *left, const void *right)
{
	const struct host_vm *a = left, *b = right;

	return COMPARE(a->pid, b->pid);
}

int vm_scan(const char *root, struct host_vms *ret)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	AUTO(vm_scan_free) struct host_vms found = { 0 };
	AUTO_CLOSEDIR DIR *proc = NULL;
	const struct dirent *entry;
	int err = root_fd < 0 ? root_fd : file_list_dir(root_fd, "proc", &proc);

	if (err)
		return err;
	while ((entry = readdir(proc))) {
		unsigned int pid;

		if (!text_match_number(entry->d_name, "", "", &pid))
			continue;
		err = add_if_vm(&found, root, pid);
		if (err == -EACCES || err == -EPERM)
			found.nr_denied++;
		else if (err && err != -ENOENT && err != -ESRCH)
			return err;
	}
	array_sort(found.vms, found.nr_vms, sizeof(*found.vms), compare_vms);
	*ret = TAKE(found);
	return 0;
}

void vm_scan_free(struct host_vms *found)
{
	for (size_t i = 0; i < found->nr_vms; i++)
		vm_free(&found->vms[i]);
	free(found->vms);
	*found = (struct host_vms){ 0 };
}
