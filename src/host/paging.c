// SPDX-License-Identifier: GPL-2.0-only
/*
 * KVM lets a Linux guest go on while a worker of the host's kernel fetches a page for it. That
 * worker is outside the VM's cgroup, so neither the cgroup's pressure nor the VM's own count of
 * faults sees it. The memory cgroup's count does, since it goes by whose page it is.
 */
#include "host/paging.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/limits.h"

/* Reclaim keeps the use of a cgroup a little below its limit. */
#define AT_LIMIT 0.9

/* A manager gives each VM a cgroup, and whatever else is there works for that VM. */
static bool holds_others(int group_fd, const struct snapshot_vm *vm)
{
	char list[32] = "";
	const char *rest = list;

	if (vm->identity.manager != MANAGER_NONE)
		return false;
	file_read_value(group_fd, "cgroup.procs", list, sizeof(list));
	for (unsigned int pid; text_take_number(&rest, &pid); rest += *rest == '\n')
		if ((pid_t)pid != vm->pid)
			return true;
	return false;
}

void paging_sample(int root_fd, struct snapshot_vm *vm)
{
	const struct snapshot_cgroup *home = vm->cgroup_v1 ? NULL : vm_home_cgroup(vm);
	AUTO_CLOSE int fd =
		home ? file_open_dir(root_fd, "%s%s", cgroup_mount(false), home->path) : -1;
	const char *total;
	char text[256];

	vm->paging = (struct paging){ 0 };
	if (fd < 0 || file_read_value(fd, "memory.pressure", text, sizeof(text)))
		return;
	/* The first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS". */
	total = strstr(text, "total=");
	vm->paging.has_stall = total;
	vm->paging.stall_ns = total ? strtoull(total + strlen("total="), NULL, 10) * USEC : 0;
	vm->paging.shares_cgroup = vm->paging.stall_ns && holds_others(fd, vm);
}

static int open_group(int root_fd, const char *path, bool v1)
{
	return file_open_dir(root_fd, "sys/fs/cgroup%s%s", v1 ? "/memory" : "", path);
}

/* "max" reads as 0. */
static uint64_t bytes_in(int fd, const char *name)
{
	char text[32] = "";

	file_read_value(fd, name, text, sizeof(text));
	return strtoull(text, NULL, 10);
}

static void note_if_reached(int fd, const char *path, const char *limit, const char *use,
			    struct paging *paging)
{
	const uint64_t bytes = paging->limit_bytes ? 0 : bytes_in(fd, limit);

	if (!bytes || (double)bytes_in(fd, use) < AT_LIMIT * (double)bytes)
		return;
	text_copy(paging->limit_cgroup, sizeof(paging->limit_cgroup), path);
	text_copy(paging->limit_file, sizeof(paging->limit_file), limit);
	paging->limit_bytes = bytes;
}

/* Cuts up the path. */
static void find_limit(int root_fd, char *path, bool v1, struct paging *paging)
{
	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		AUTO_CLOSE int fd = open_group(root_fd, path, v1);

		if (v1) {
			note_if_reached(fd, path, "memory.limit_in_bytes", "memory.usage_in_bytes",
					paging);
		} else {
			note_if_reached(fd, path, "memory.high", "memory.current", paging);
			note_if_reached(fd, path, "memory.max", "memory.current", paging);
		}
	}
}

static void count_group_faults(int root_fd, const char *path, bool v1, struct snapshot_vm *vm)
{
	AUTO_CLOSE int fd = open_group(root_fd, path, v1);
	AUTO_FREE char *stat = NULL;

	if (!path[1] || holds_others(fd, vm) || file_read(fd, "memory.stat", &stat, NULL))
		return;
	vm->paging.group_faults = text_number_of(stat, "pgmajfault");
	vm->paging.has_group_faults = true;
}

void paging_examine(int root_fd, struct snapshot_vm *vm, const struct snapshot_vm *old)
{
	const struct snapshot_cgroup *home = vm_home_cgroup(vm);
	AUTO_CLOSE int pid_fd = file_open_dir(root_fd, "proc/%d", vm->pid);
	struct paging *paging = &vm->paging;
	AUTO_FREE char *file = NULL;
	char *path = NULL;
	bool v1 = false;

	if (!file_read(pid_fd, "cgroup", &file, NULL))
		path = limits_find_controller(file, "memory", &v1);
	if (path && *path == '/')
		count_group_faults(root_fd, !v1 && home && !vm->cgroup_v1 ? home->path : path, v1,
				   vm);
	paging->faults = paging->own_faults;
	paging->has_faults = old && old->paging.has_group_faults && paging->has_group_faults;
	if (paging->has_faults)
		paging->faults =
			fmax(paging->faults,
			     1e9 * (double)excess(paging->group_faults, old->paging.group_faults) /
				     (double)(vm->sampled_ns - old->sampled_ns));
	if (path && (paging->faults > 0 || vm->figures[FIGURE_MEMORY_STALL].value > 0))
		find_limit(root_fd, path, v1, paging);
}
