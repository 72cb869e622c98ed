// SPDX-License-Identifier: GPL-2.0-only
#include "host/origin.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "host/limits.h"
#include "host/task_stat.h"
#include "stats/vm.h"

/* Where managers put VMs that they run under a user of their own. */
#define MANAGED "/@(machine?(.slice)|qemu.slice|system.slice|kubepods*|kubelet*|firecracker)/*"

/* A cgroup that was delegated has another owner than the hierarchy, and its tenant names those
 * below. */
static bool is_managed(const char *root, const char *cgroup, bool v1)
{
	AUTO_CLOSE int top_fd = file_open_dir(AT_FDCWD, "%s/%s", root, cgroup_mount(v1));
	struct stat top, own;

	return fnmatch(MANAGED, cgroup, FNM_EXTMATCH) == 0 && !fstat(top_fd, &top) &&
	       !fstatat(top_fd, cgroup + 1, &own, 0) && own.st_uid == top.st_uid;
}

/* It shows a user's cron job, which runs among the system's services. Unset, it is no int. */
static bool has_login(int pid_fd)
{
	unsigned int uid;

	return !file_read_number(pid_fd, "loginuid", &uid) && uid;
}

int origin_read(const char *root, pid_t pid, struct vm_origin *ret)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/proc/%d", root, pid);
	AUTO_FREE char *status = NULL, *cgroups = NULL;
	int err = fd < 0 ? fd : file_read(fd, "status", &status, NULL);
	const char *path = NULL, *uid;
	struct task_stat stat = { 0 };
	bool v1 = false, is_placed;
	AUTO_CLOSE int proc_fd = file_open_dir(AT_FDCWD, "%s/proc", root);

	if (err)
		return err;
	if (!file_read(fd, "cgroup", &cgroups, NULL))
		path = limits_find_path(cgroups, &v1);
	text_copy(ret->cgroup, sizeof(ret->cgroup), path ?: "");
	uid = text_value_of(status, "Uid:");
	task_stat_read(proc_fd, pid, &stat);
	ret->start_ticks = stat.start_ticks;
	ret->uid = uid ? strtoul(uid, NULL, 10) : (uid_t)-1;
	is_placed = !has_login(fd) && is_managed(root, ret->cgroup, v1);
	ret->is_service = is_placed && text_after(ret->cgroup, "/system.slice/");
	ret->is_privileged = (uid && text_after(uid, "0\t")) || (is_placed && !ret->is_service);
	return 0;
}
