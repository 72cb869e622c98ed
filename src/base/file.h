/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading /proc and /sys. Paths are relative to dir_fd, and failures give a negative errno. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/log.h"

/* Returns a descriptor of the directory whose path is formatted. */
int file_open_dir(int dir_fd, const char *format, ...) PRINTF_LIKE(2);

int file_list_dir(int dir_fd, const char *path, DIR **ret);

/* Reads a whole file into memory from malloc(), and adds a NUL that the size does not count. */
int file_read(int dir_fd, const char *path, char **ret, size_t *ret_size);

/* Reads as much of a short file as fits, less its final newline. */
int file_read_value(int dir_fd, const char *path, char *buffer, size_t size);

/* Reads the number with which a file starts. */
int file_read_number(int dir_fd, const char *path, unsigned int *ret);

/*
 * Gives a file new text all at once, or leaves it as it was. Only its owner may read it. With
 * @syncs this waits for the disk.
 */
int file_replace(const char *folder, const char *name, const char *text, bool syncs);

/* Removes such a file, and the draft that a killed writer may have left beside it. */
int file_remove(const char *folder, const char *name);

/* Whether an error only means that a process or a thread has exited. */
static inline bool file_is_gone(int err)
{
	return err == -ENOENT || err == -ESRCH;
}
