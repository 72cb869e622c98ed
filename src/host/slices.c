// SPDX-License-Identifier: GPL-2.0-only
#include "host/slices.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "host/cgroup.h"
#include "host/cpuset.h"

static void add_cpuset(int root_fd, const char *path, bool v1, cpu_set_t *cpus)
{
	cpu_set_t own;

	if (cpuset_of_cgroup(root_fd, path, v1, &own) == 0)
		CPU_OR(cpus, cpus, &own);
}

cpu_set_t slices_cpuset(const char *root, const struct snapshot *snapshot)
{
	/* For a host that has no VM yet. */
	static const char *const usual[] = { "/machine.slice", "/qemu.slice", "/kubepods.slice" };
	AUTO_CLOSE int root_fd = file_open_dir(AT_FDCWD, "%s", root);
	const char *last = "";
	cpu_set_t cpus = { 0 };

	array_for_each(vm, snapshot->vms, snapshot->nr_vms) {
		const struct snapshot_cgroup *home = vm_home_cgroup(vm);

		if (!home || home->parent == NO_CGROUP ||
		    strcmp(vm->cgroups[home->parent].path, last) == 0)
			continue;
		last = vm->cgroups[home->parent].path;
		add_cpuset(root_fd, last, vm->cgroup_v1, &cpus);
	}
	array_for_each(path, usual, snapshot->nr_vms ? 0 : ARRAY_SIZE(usual))
		add_cpuset(root_fd, *path, cgroup_is_v1(root), &cpus);
	return cpus;
}
