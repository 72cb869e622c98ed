/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads that take another process's memory lock, which a VMM may hold for minutes. A thread that
 * must not wait so long has a helper do them, and leaves that behind if it is late.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define ERRAND_MAX_RESULT 8192
/* Of whoever must keep time, but does not schedule. */
#define ERRAND_OBSERVER_PATIENCE_MS 250

/* Takes the process's directory in /proc. Returns 0 or a negative errno. */
typedef int errand_fn(int pid_fd, pid_t pid, void *result);

/* For the calling thread, which otherwise does its errands itself, however long they take. */
void errand_set_patience(int ms);

/*
 * Returns what @work does, or -EAGAIN if it is late. Later calls for the same work and process then
 * wait for nothing, and one that comes soon after its end gets the result.
 */
int errand_run(errand_fn *work, int pid_fd, pid_t pid, void *result, size_t size);

/* The same with no wait at all, for long work. @work gets a copy of @data, and leaves it changed.
 */
int errand_send(errand_fn *work, int pid_fd, pid_t pid, void *data, size_t size);
