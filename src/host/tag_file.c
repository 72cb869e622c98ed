// SPDX-License-Identifier: GPL-2.0-only
#include "host/tag_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "host/tags_query.h"

static int read_regular(int dir_fd, const char *path, char **ret, size_t *ret_size)
{
	AUTO_CLOSE int fd =
		openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	AUTO_FREE char *data = NULL;
	struct stat status;
	size_t size = 0;
	ssize_t nr_read;

	if (fd < 0 || fstat(fd, &status))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	if (status.st_size > TAGS_MAX_FILE_SIZE)
		return -EFBIG;
	data = malloc(status.st_size + 1);
	if (!data)
		return -ENOMEM;

	/* Asking for one byte more shows a file that has grown, whose end would be cut off. */
	while ((nr_read = read(fd, data + size, status.st_size + 1 - size))) {
		if (nr_read < 0)
			return -errno;
		size += nr_read;
		if (size > (size_t)status.st_size)
			return -EAGAIN;
	}
	data[size] = '\0';
	*ret = TAKE(data);
	*ret_size = size;
	return 0;
}

int tag_file_read(int dir_fd, char **ret, size_t *ret_size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	return length < PATH_MAX ? read_regular(dir_fd, path, ret, ret_size) : -ENAMETOOLONG;
}
