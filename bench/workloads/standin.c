// SPDX-License-Identifier: GPL-2.0-only
/*
 * A process with the threads and descriptors of a QEMU of 4 vCPUs, which idle; two are busy if the
 * last argument is -busy. It ends with its input.
 */
#include "program.h"

#include <pthread.h>
#include <sys/prctl.h>

#define NR_DESCRIPTORS 50

static const char *const names[] = { "call_rcu",  "IO iothread1", "CPU 0/TCG",
				     "CPU 1/TCG", "CPU 2/TCG",	  "CPU 3/TCG" };
static pthread_barrier_t named;
static volatile bool busy;

static void *idle(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&named);
	while (busy && (strstr(name, "0/TCG") || strstr(name, "1/TCG")))
		;
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	const unsigned int nr_threads = sizeof(names) / sizeof(names[0]);
	pthread_t thread;

	busy = strcmp(argv[argc - 1], "-busy") == 0;
	for (int i = 0; i < NR_DESCRIPTORS; i++)
		open_or_die("/dev/null");
	pthread_barrier_init(&named, NULL, nr_threads + 1);
	for (unsigned int i = 0; i < nr_threads; i++)
		if (pthread_create(&thread, NULL, idle, (void *)names[i]))
			errx(EXIT_FAILURE, "cannot create a thread");
	pthread_barrier_wait(&named);
	puts("ready");
	fflush(stdout);
	getchar();
	return 0;
}
