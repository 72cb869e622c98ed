// SPDX-License-Identifier: GPL-2.0-only
#include "host/kvm_stats.h"

#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

static const char *const poll_counters[] = { "halt_poll_success_ns", "halt_poll_fail_ns" };

int kvm_stats_open_debugfs(int root_fd, const struct snapshot_vm *vm)
{
	if (!vm->creator)
		return -ENOENT;
	return file_open_dir(root_fd, "sys/kernel/debug/kvm/%d-%d", vm->creator, vm->fd);
}

/* KVM names the directory after the thread that created the VM, which may be any of them. */
void kvm_stats_find_debugfs(int root_fd, struct snapshot_vm *vm)
{
	for (size_t i = 0; vm->fd >= 0 && i < vm->nr_threads; i++) {
		AUTO_CLOSE int fd = -1;

		vm->creator = vm->threads[i].tid;
		fd = kvm_stats_open_debugfs(root_fd, vm);
		if (fd >= 0)
			return;
	}
	vm->creator = 0;
}

static struct polling read_debugfs(int root_fd, const struct snapshot_vm *vm)
{
	AUTO_CLOSE int fd = kvm_stats_open_debugfs(root_fd, vm);
	struct polling polling = { .known = true };

	for (size_t i = 0; i < ARRAY_SIZE(poll_counters); i++) {
		char value[32];

		if (fd < 0 || file_read_value(fd, poll_counters[i], value, sizeof(value)))
			return (struct polling){ 0 };
		polling.ns += strtoull(value, NULL, 10);
	}
	return polling;
}

static bool read_at(int fd, void *buffer, size_t size, off_t offset)
{
	return pread(fd, buffer, size, offset) == (ssize_t)size;
}

static void learn_layout(int fd, struct kvm_stats_layout *layout)
{
	struct kvm_stats_header header;

	if (!read_at(fd, &header, sizeof(header), 0))
		return;
	for (size_t n = 0; n < header.num_desc; n++) {
		off_t at =
			header.desc_offset + n * (sizeof(struct kvm_stats_desc) + header.name_size);
		struct kvm_stats_desc desc;
		char name[32] = "";

		if (!read_at(fd, &desc, sizeof(desc), at) ||
		    !read_at(fd, name, sizeof(name) - 1, at + sizeof(desc)))
			return;
		for (size_t i = 0; i < ARRAY_SIZE(poll_counters); i++)
			if (strcmp(name, poll_counters[i]) == 0)
				layout->offsets[i] = header.data_offset + desc.offset;
	}
}

/* The VMM may have reused the number since we listed its descriptors. */
static bool is_stats_of(int fd, const struct snapshot_vcpu *vcpu)
{
	char path[32], target[64] = "";
	unsigned int id;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       text_match_number(target, "anon_inode:kvm-vcpu-stats:", "", &id) && id == vcpu->id;
}

/* Only the VMM can open these statistics, but whoever may trace it can borrow them. */
static struct polling read_vcpu(int pidfd, struct kvm_stats_layout *layout,
				const struct snapshot_vcpu *vcpu)
{
	AUTO_CLOSE int fd = pidfd < 0 ? -1 : pidfd_getfd(pidfd, vcpu->stats_fd, 0);
	struct polling polling = { .known = true };

	if (fd < 0 || !is_stats_of(fd, vcpu))
		return (struct polling){ 0 };
	if (!layout->offsets[0])
		learn_layout(fd, layout);
	for (size_t i = 0; i < ARRAY_SIZE(poll_counters); i++) {
		uint64_t ns;

		if (!layout->offsets[i] || !read_at(fd, &ns, sizeof(ns), layout->offsets[i]))
			return (struct polling){ 0 };
		polling.ns += ns;
	}
	return polling;
}

void kvm_stats_read(int root_fd, struct kvm_stats_layout *layout, struct snapshot_vm *vm)
{
	bool can_borrow = layout && vm->nr_vcpus && vm->vcpus[0].stats_fd >= 0;
	AUTO_CLOSE int pidfd = can_borrow ? pidfd_open(vm->pid, 0) : -1;

	vm->polling = (struct polling){ .known = can_borrow };
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		vcpu->polling = read_vcpu(pidfd, layout, vcpu);
		vm->polling.ns += vcpu->polling.ns;
		vm->polling.known &= vcpu->polling.known;
	}
	if (!vm->polling.known)
		vm->polling = read_debugfs(root_fd, vm);
	if (vm->nr_vcpus == 1)
		vm->vcpus[0].polling = vm->polling;
}
