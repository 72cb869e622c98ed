// SPDX-License-Identifier: GPL-2.0-only
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

int file_open_dir(int dir_fd, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	int length, fd;

	va_start(args, format);
	length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	if (length >= PATH_MAX)
		return -ENAMETOOLONG;

	fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int file_list_dir(int dir_fd, const char *path, DIR **ret)
{
	int fd = file_open_dir(dir_fd, "%s", path);
	DIR *dir;

	if (fd < 0)
		return fd;
	dir = fdopendir(fd);
	if (!dir) {
		close(fd);
		return -ENOMEM;
	}
	*ret = dir;
	return 0;
}

int file_read(int dir_fd, const char *path, char **ret, size_t *ret_size)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *data = NULL;
	size_t size = 0, capacity = 0;
	ssize_t nr_read;

	if (fd < 0)
		return -errno;

	/* The kernel's files do not know their size. */
	do {
		if (size == capacity) {
			char *grown;

			capacity = capacity ? 2 * capacity : 4096;
			grown = realloc(data, capacity + 1);
			if (!grown)
				return -ENOMEM;
			data = grown;
		}
		nr_read = read(fd, data + size, capacity - size);
		if (nr_read < 0)
			return -errno;
		size += nr_read;
	} while (nr_read);

	data[size] = '\0';
	*ret = TAKE(data);
	if (ret_size)
		*ret_size = size;
	return 0;
}

int file_read_value(int dir_fd, const char *path, char *buffer, size_t size)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	ssize_t length;

	if (fd < 0)
		return -errno;
	length = read(fd, buffer, size - 1);
	if (length < 0)
		return -errno;
	if (length && buffer[length - 1] == '\n')
		length--;
	buffer[length] = '\0';
	return 0;
}

int file_read_number(int dir_fd, const char *path, unsigned int *ret)
{
	char value[32];
	const char *text = value;
	int err = file_read_value(dir_fd, path, value, sizeof(value));

	if (err)
		return err;
	return text_take_number(&text, ret) ? 0 : -EINVAL;
}

struct draft_name {
	char text[NAME_MAX + 1];
};

static struct draft_name draft_of(const char *name)
{
	struct draft_name draft;

	snprintf(draft.text, sizeof(draft.text), "%s.new", name);
	return draft;
}

int file_replace(const char *folder, const char *name, const char *text, bool syncs)
{
	AUTO_CLOSE int dir_fd = file_open_dir(AT_FDCWD, "%s", folder);
	AUTO_CLOSE int fd = -1;
	const struct draft_name draft = draft_of(name);
	int err = 0;

	if (dir_fd < 0)
		return dir_fd;
	unlinkat(dir_fd, draft.text, 0);
	fd = openat(dir_fd, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || dprintf(fd, "%s", text) < 0 || (syncs && fsync(fd)) ||
	    renameat(dir_fd, draft.text, dir_fd, name)) {
		err = -errno;
		unlinkat(dir_fd, draft.text, 0);
	}
	return err;
}

int file_remove(const char *folder, const char *name)
{
	AUTO_CLOSE int dir_fd = file_open_dir(AT_FDCWD, "%s", folder);

	if (dir_fd < 0)
		return dir_fd;
	if (unlinkat(dir_fd, name, 0))
		return -errno;
	unlinkat(dir_fd, draft_of(name).text, 0);
	return 0;
}
