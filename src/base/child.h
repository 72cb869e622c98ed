/* SPDX-License-Identifier: GPL-2.0-only */
/* A child process whose output is kept, and that gets SIGTERM if we die. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* It starts zeroed. */
struct child {
	pid_t pid; /* 0 for none; also the id of its process group */
	int output_fd;
};

/*
 * Forks. The child has a process group of its own, so the terminal's signals do not reach it, and
 * the descriptor captured leads to memory. Returns 0 in the child, 1 in us, or a negative errno.
 */
int child_fork(struct child *child, int captured);

bool child_has_ended(const struct child *child);

/*
 * Signals its process group and waits for it. Returns its wait status, and leaves the end of its
 * output in a buffer. The child is zeroed again.
 */
int child_finish(struct child *child, int signal_number, char *output, size_t size);
