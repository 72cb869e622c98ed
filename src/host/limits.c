// SPDX-License-Identifier: GPL-2.0-only
#include "host/limits.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

static bool lists(char *controllers, const char *controller)
{
	while (controllers)
		if (strcmp(strsep(&controllers, ","), controller) == 0)
			return true;
	return false;
}

/* Lines read "ID:CONTROLLERS:PATH". The controller is in v2 unless a v1 hierarchy has it. */
char *limits_find_controller(char *file, const char *controller, bool *ret_v1)
{
	char *unified = NULL;

	while (file) {
		char *path = strsep(&file, "\n"), *id = strsep(&path, ":");
		char *controllers = strsep(&path, ":");

		if (path && strcmp(id, "0") == 0)
			unified = path;
		*ret_v1 = path && lists(controllers, controller);
		if (*ret_v1)
			return path;
	}
	return unified;
}

char *limits_find_path(char *file, bool *ret_v1)
{
	return limits_find_controller(file, "cpu", ret_v1);
}

/* A file of one or two numbers. "max" and -1, which mean no limit, read as 0. */
static uint64_t read_limit(int fd, const char *name, uint64_t *ret_second)
{
	char value[64] = "";
	const char *space;

	file_read_value(fd, name, value, sizeof(value));
	space = strchr(value, ' ');
	if (ret_second && space)
		*ret_second = strtoull(space, NULL, 10);
	return value[0] == '-' ? 0 : strtoull(value, NULL, 10);
}

static int read_group(int root_fd, const struct snapshot_vm *vm, const char *path,
		      struct snapshot_cgroup *group)
{
	AUTO_CLOSE int fd = file_open_dir(root_fd, "%s%s", cgroup_mount(vm->cgroup_v1), path);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return -ENOENT;
	group->id = status.st_ino;
	group->weight = read_limit(fd, vm->cgroup_v1 ? "cpu.shares" : "cpu.weight", NULL);
	group->is_idle = read_limit(fd, "cpu.idle", NULL);
	group->quota_us =
		read_limit(fd, vm->cgroup_v1 ? "cpu.cfs_quota_us" : "cpu.max", &group->period_us);
	if (vm->cgroup_v1 && group->quota_us)
		group->period_us = read_limit(fd, "cpu.cfs_period_us", NULL);
	if (!group->period_us)
		group->quota_us = 0;
	return 0;
}

/* Moves *place from a group's parent to the group. */
static int descend(int root_fd, struct snapshot_vm *vm, const char *path, int *place)
{
	struct snapshot_cgroup group = { .parent = *place };
	int err;

	for (size_t i = *place + 1; i < vm->nr_cgroups; i++) {
		if (strcmp(vm->cgroups[i].path, path) == 0) {
			*place = i;
			return 0;
		}
	}
	err = read_group(root_fd, vm, path, &group);
	if (err)
		return err;
	group.path = strdup(path);
	if (!group.path || ARRAY_APPEND(vm->cgroups, vm->nr_cgroups, group)) {
		free(group.path);
		return -ENOMEM;
	}
	*place = vm->nr_cgroups - 1;
	return 0;
}

/* The true root of cgroup v2 has no quota; that of a cgroup namespace may. */
static bool root_hides_limits(int root_fd, const struct snapshot_vm *vm)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/cpu.max", cgroup_mount(vm->cgroup_v1));
	return faccessat(root_fd, path, F_OK, 0) == 0;
}

int limits_place(int root_fd, struct snapshot_vm *vm, struct snapshot_thread *thread, char *file)
{
	char *path = limits_find_path(file, &vm->cgroup_v1);
	/* A group outside our cgroup namespace is given from its root, as "/../name". */
	int err = path && *path == '/' && !text_after(path, "/../") ? 0 : -ENOENT;

	if (!err && !path[1] && root_hides_limits(root_fd, vm))
		err = -ENOENT;
	for (char *end = path; !err && end[0] && end[1];) {
		char ending;

		end = strchrnul(end + 1, '/');
		ending = TAKE(*end);
		err = descend(root_fd, vm, path, &thread->cgroup);
		*end = ending;
	}
	vm->cgroups_unreadable |= err == -ENOENT;
	return err == -ENOENT ? 0 : err;
}

void limits_sample(int root_fd, struct snapshot_vm *vm)
{
	array_for_each(group, vm->cgroups, vm->nr_cgroups) {
		char path[PATH_MAX], stat[1024];

		if (!group->quota_us)
			continue;
		snprintf(path, sizeof(path), "%s%s/cpu.stat", cgroup_mount(vm->cgroup_v1),
			 group->path);
		if (file_read_value(root_fd, path, stat, sizeof(stat)))
			vm->cgroups_unreadable = true;
		else if (vm->cgroup_v1)
			group->throttled_ns = text_number_of(stat, "throttled_time");
		else
			group->throttled_ns = text_number_of(stat, "throttled_usec") * USEC;
	}
}

static unsigned int cap_of(uint64_t quota_us, uint64_t period_us)
{
	return quota_us && period_us ? lesser(quota_us * RESERVE_CPU / period_us, UINT_MAX)
				     : UINT_MAX;
}

unsigned int limits_own_cap(int group_fd)
{
	uint64_t period_us = 0;
	const uint64_t quota_us = read_limit(group_fd, "cpu.max", &period_us);

	return cap_of(quota_us, period_us);
}

/* libvirt caps each vCPU or the whole VM, so each group passes on what its quota lets through. */
unsigned int limits_vcpu_cap(const char *root, const struct sched_vm *known)
{
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	AUTO_FREE uint64_t *uses = calloc(known->nr_vcpus * MAX_DEPTH + 1, sizeof(*uses));
	AUTO(vm_free) struct snapshot_vm vm = { 0 };

	if (!uses)
		return UINT_MAX;
	array_for_each(vcpu, known->vcpus, known->nr_vcpus) {
		AUTO_CLOSE int fd =
			file_open_dir(root_fd, "proc/%d/task/%d", known->pid, vcpu->tid);
		struct snapshot_thread thread = { .cgroup = NO_CGROUP };
		AUTO_FREE char *file = NULL;

		if (!file_read(fd, "cgroup", &file, NULL))
			limits_place(root_fd, &vm, &thread, file);
		if (vm.nr_cgroups > known->nr_vcpus * MAX_DEPTH)
			return UINT_MAX;
		uses[thread.cgroup + 1] += RESERVE_CPU;
	}
	for (size_t i = vm.nr_cgroups; i--;)
		uses[vm.cgroups[i].parent + 1] += lesser(
			uses[i + 1], cap_of(vm.cgroups[i].quota_us, vm.cgroups[i].period_us));
	return uses[0];
}
