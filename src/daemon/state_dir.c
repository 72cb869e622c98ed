// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"

static int take_lock(const char *path)
{
	AUTO_CLOSE int dir_fd = -1, fd = -1;

	if (mkdir(path, 0755) && errno != EEXIST)
		return -errno;
	dir_fd = file_open_dir(AT_FDCWD, "%s", path);
	if (dir_fd < 0)
		return dir_fd;

	/* A private file and not the directory, which anyone who may read it could lock. */
	fd = openat(dir_fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB))
		return -errno;
	return TAKE_FD(fd);
}

int state_dir_lock(const char *path)
{
	int fd = take_lock(path);

	if (fd == -EWOULDBLOCK)
		log_error("another kvmsched is already running in %s. Stop it first.", path);
	else if (fd < 0)
		log_error("cannot use the state directory %s: %s", path, strerror(-fd));
	return fd;
}

int state_dir_socket_address(const char *path, struct sockaddr_un *ret)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", path);

	if (length >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	*ret = address;
	return 0;
}
