// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/client.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/state_dir.h"
#include "report/daemon_json.h"

static int connect_to(const char *state_dir)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	int err = fd < 0 ? -errno : state_dir_socket_address(state_dir, &address);

	if (err)
		return err;
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return TAKE_FD(fd);
	if (errno == ECONNREFUSED)
		return -ENOENT; /* The socket of a daemon that was killed. */
	if (errno == EAGAIN)
		return -ETIMEDOUT; /* The full backlog of one that is stopped. */
	return -errno;
}

pid_t client_peer(const char *state_dir)
{
	AUTO_CLOSE int fd = connect_to(state_dir);
	struct ucred peer;

	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		return 0;
	return peer.pid;
}

static int receive(int fd, int64_t deadline_ms, FILE *out)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	char chunk[16384];
	ssize_t size;

	do {
		int left_ms = clock_ms_until(deadline_ms);

		if (!left_ms || poll(&readable, 1, left_ms) == 0)
			return -ETIMEDOUT;
		size = read(fd, chunk, sizeof(chunk));
		if (size < 0 && errno != EAGAIN)
			return -errno;
		if (size > 0 && fwrite(chunk, size, 1, out) != 1)
			return -ENOMEM;
	} while (size);
	return 0;
}

int client_query(const char *state_dir, int timeout_ms, struct snapshot *snapshot)
{
	AUTO_CLOSE int fd = connect_to(state_dir);
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *buffer;
	int err;

	if (fd < 0)
		return fd;
	buffer = open_memstream(&text, &size);
	if (!buffer)
		return -ENOMEM;
	err = receive(fd, clock_now_ms() + timeout_ms, buffer);
	if (fclose(buffer))
		return -ENOMEM;
	return err ? err : report_parse_daemon_json(text, size, snapshot);
}
