/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files that back guests' hint devices, in the hints directory of a state directory. Calls
 * return a negative errno on failure.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define HINT_DIR "hints"

struct hint_file {
	ino_t inode; /* 0 for none */
	char name[65];
};

/* Names end up in command lines and XML, so they have nothing that would need quoting. */
bool hint_file_name_is_valid(const char *name);

/* Opens the hints directory. Gives -EPERM if anyone but its owner, who must be us, can add to it.
 */
int hint_dir_open(const char *state_dir);

/* Creates a file, or repairs one that is there, and gives its path. Logs why it cannot. */
int hint_file_create(const char *state_dir, const char *name, char ret_path[PATH_MAX]);

/* Finds the file that a process has open, if any. proc_fd is that of /proc. */
int hint_file_find(int dir_fd, int proc_fd, pid_t pid, struct hint_file *ret);

/* Maps the file's page for munmap(). Touching it is unsafe, as the file may be truncated. */
int hint_file_map(int dir_fd, const struct hint_file *file, void **ret);
