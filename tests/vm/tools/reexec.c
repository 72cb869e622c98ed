// SPDX-License-Identifier: GPL-2.0-only
/* Replaces itself COUNT times, each time from a second thread while the first is runnable. */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *replace(void *count)
{
	execl("/proc/self/exe", "reexec", count, NULL);
	err(EXIT_FAILURE, "exec");
}

int main(int argc, char **argv)
{
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : -1;
	pthread_t thread;
	char left[32];

	if (count < 0)
		errx(2, "usage: reexec COUNT");
	if (!count)
		return 0;
	snprintf(left, sizeof(left), "%ld", count - 1);
	if (pthread_create(&thread, NULL, replace, left))
		errx(EXIT_FAILURE, "cannot start a thread");
	for (;;)
		;
}
