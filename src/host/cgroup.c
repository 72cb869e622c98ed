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

	err = walk->visit(status.st_ino, path_length ? walk->path : "/", walk->context);
	while (!err && (entry = readdir(dir))) {
		size_t added;

		if (!is_child(entry))
			continue;
		added = snprintf(walk->path + path_length, room, "/%s", entry->d_name);
		if (added < room)
			err = walk_from(walk, dirfd(dir), entry->d_name, path_length + added);
	}
	return err;
}

int cgroup_walk(const char *root, cgroup_visitor *visit, void *context)
{
	AUTO_CLOSE int fd = file_open_dir(AT_FDCWD, "%s/sys/fs/cgroup", root);
	struct walk walk = { .visit = visit, .context = context };

	/* Where the ids are those of v1 hierarchies, they would name the wrong groups. */
	if (fd < 0 || faccessat(fd, "cgroup.controllers", F_OK, 0))
		return 0;
	return walk_from(&walk, fd, ".", 0);
}
