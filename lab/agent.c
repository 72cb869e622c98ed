// SPDX-License-Identifier: GPL-2.0-only
/*
 * The lab's hands inside a host or a guest: runs commands, and reads and writes files.
 *
 * Requests arrive on stdin and replies leave on stdout; channel.py is the other end. Each request
 * has a thread, so none holds up another. Nothing is sent while a command runs, so that the agent
 * stays out of the measurements.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum kind {
	/* Requests. Each ends in one DONE or FAILED with the same id. */
	RUN,	/* data: a shell command */
	SIGNAL, /* value: the signal; data: the process group, in decimal */
	READ,	/* data: the path */
	WRITE,	/* data: the path, a NUL, the content */
	/* Replies. */
	STARTED, /* value: the pid */
	STDOUT,	 /* data: a piece of the output, or of the file */
	STDERR,	 /* data: a piece of the error output */
	DONE,	 /* value: the exit status, or minus the signal */
	FAILED,	 /* value: the errno */
};

struct header {
	uint32_t id;
	uint32_t kind;
	int32_t value;
	uint32_t size;
};

struct request {
	struct header header;
	char data[]; /* With a NUL after the last byte. */
};

static pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;

static bool read_all(int fd, void *buf, size_t size)
{
	for (ssize_t n; size; buf = (char *)buf + n, size -= n) {
		n = read(fd, buf, size);
		if (n <= 0)
			return false;
	}
	return true;
}

static bool write_all(int fd, const void *buf, size_t size)
{
	for (ssize_t n; size; buf = (const char *)buf + n, size -= n) {
		n = write(fd, buf, size);
		if (n < 0)
			return false;
	}
	return true;
}

static void reply(uint32_t id, enum kind kind, int value, const void *data, size_t size)
{
	struct header header = { .id = id, .kind = kind, .value = value, .size = size };

	pthread_mutex_lock(&reply_lock);
	if (!write_all(STDOUT_FILENO, &header, sizeof(header)) ||
	    !write_all(STDOUT_FILENO, data, size))
		err(EXIT_FAILURE, "cannot reply");
	pthread_mutex_unlock(&reply_lock);
}

static int reply_file(uint32_t id, enum kind kind, int fd)
{
	char buf[32768];
	ssize_t n;

	while ((n = read(fd, buf, sizeof(buf))) > 0)
		reply(id, kind, 0, buf, n);
	return n < 0 ? -errno : 0;
}

/* Returns the pid or a negative errno. Unlike Debian's dash, bash execs a simple command. */
static pid_t spawn(char *command, int out_fd, int err_fd)
{
	char shell[] = "/bin/bash", norc[] = "--norc", option[] = "-c";
	char *argv[] = { shell, norc, option, command, NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attr;
	pid_t pid;
	int error;

	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&files, out_fd, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, err_fd, STDERR_FILENO);
	posix_spawnattr_init(&attr);
	posix_spawnattr_setflags(&attr, POSIX_SPAWN_SETSID);
	error = posix_spawn(&pid, shell, &files, &attr, argv, environ);
	posix_spawnattr_destroy(&attr);
	posix_spawn_file_actions_destroy(&files);
	return error ? -error : pid;
}

/* A file, not a pipe: it needs no reader, and a child left in the background cannot hold it up. */
static int open_output(void)
{
	int fd = memfd_create("output", MFD_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
		err(EXIT_FAILURE, "cannot make a file for output");
	return fd;
}

static int do_run(struct request *req, int *ret_status)
{
	int out_fd = open_output(), err_fd = open_output(), status = 0;
	pid_t pid = spawn(req->data, out_fd, err_fd);

	if (pid > 0) {
		reply(req->header.id, STARTED, pid, NULL, 0);
		waitpid(pid, &status, 0);
		*ret_status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
		lseek(out_fd, 0, SEEK_SET);
		reply_file(req->header.id, STDOUT, out_fd);
		lseek(err_fd, 0, SEEK_SET);
		reply_file(req->header.id, STDERR, err_fd);
	}
	close(out_fd);
	close(err_fd);
	return pid < 0 ? pid : 0;
}

static int do_signal(const struct request *req)
{
	pid_t group = atoi(req->data);

	if (group <= 1)
		return -EINVAL; /* kill() would take these to mean us, or everybody. */
	/* The command may have ended while the request was on its way. */
	return kill(-group, req->header.value) && errno != ESRCH ? -errno : 0;
}

static int do_read(const struct request *req)
{
	int fd = open(req->data, O_RDONLY | O_CLOEXEC), ret;

	if (fd < 0)
		return -errno;
	ret = reply_file(req->header.id, STDOUT, fd);
	close(fd);
	return ret;
}

static int do_write(const struct request *req)
{
	size_t skip = strlen(req->data) + 1;
	int fd, ret;

	if (skip > req->header.size)
		return -EINVAL;
	fd = open(req->data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (fd < 0)
		return -errno;
	ret = write_all(fd, req->data + skip, req->header.size - skip) ? 0 : -errno;
	close(fd);
	return ret;
}

static void *serve(void *arg)
{
	struct request *req = arg;
	int status = 0, ret = -EINVAL;

	switch (req->header.kind) {
	case RUN:
		ret = do_run(req, &status);
		break;
	case SIGNAL:
		ret = do_signal(req);
		break;
	case READ:
		ret = do_read(req);
		break;
	case WRITE:
		ret = do_write(req);
		break;
	}
	reply(req->header.id, ret ? FAILED : DONE, ret ? -ret : status, NULL, 0);
	free(req);
	return NULL;
}

int main(void)
{
	struct header header;

	/* Request 0 is the boot. The driver sends nothing until it is done. */
	reply(0, DONE, 0, NULL, 0);

	while (read_all(STDIN_FILENO, &header, sizeof(header))) {
		struct request *req = calloc(1, sizeof(*req) + header.size + 1);
		pthread_t thread;

		if (!req || !read_all(STDIN_FILENO, req->data, header.size))
			errx(EXIT_FAILURE, "cannot take a request of %u bytes", header.size);
		req->header = header;
		errno = pthread_create(&thread, NULL, serve, req);
		if (errno)
			err(EXIT_FAILURE, "cannot start a thread");
		pthread_detach(thread);
	}
	return EXIT_SUCCESS;
}
