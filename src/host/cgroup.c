// SPDX-License-Identifier: GPL-2.0-only
#include "host/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "stats/vm.h"

struct walk {
	cgroup_visitor *visit;
	void *context;
	char path[PATH_MAX];
};

static bool is_child(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
	       strcmp(entry->d_name, "..") != 0;
}

static int walk_from(struct walk *walk, int parent_fd, const char *name, size_t path_length)
{
	const size_t room = sizeof(walk->path) - path_length;
	AUTO_CLOSEDIR DIR *dir = NULL;
	const struct dirent *entry;
	struct stat status;
	int err;

	if (file_list_dir(parent_fd, name, &dir) || fstat(dirfd(dir), &status))
		return 0; /* Cgroups come and go. */

	err = walk->visit(dirfd(dir), status.st_ino, path_length ? walk->path : "/", walk->context);
	while (!err && (entry = readdir(dir))) {
		size_t added;

		if (!is_child(entry))
			continue;
		added = snprintf(walk->path + path_length, room, "/%s", entry->d_name);
		if (added < room)
			err = walk_from(walk, dirfd(dir), entry->d_name, path_length + added);
	}
	return err < 0 ? err : 0;
}

bool cgroup_is_v1(const char *root)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/%s", root, cgroup_mount(true));

	return fd >= 0 && faccessat(fd, "cpu.shares", F_OK, 0) == 0;
}

int cgroup_walk(const char *root, bool v1, cgroup_visitor *visit, void *context)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/%s", root, cgroup_mount(v1));
	struct walk walk = { .visit = visit, .context = context };

	/* Below it may be the v1 hierarchies, whose ids would name the wrong groups. */
	if (fd < 0 || (!v1 && cgroup_is_v1(root)))
		return 0;
	return walk_from(&walk, fd, ".", 0);
}
