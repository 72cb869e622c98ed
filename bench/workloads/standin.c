// SPDX-License-Identifier: GPL-2.0-only
/* A process with the threads and descriptors of an idle QEMU of 4 vCPUs. It ends with its input. */
#include "program.h"

#include <pthread.h>
#include <sys/prctl.h>

#define NR_DESCRIPTORS 50

static const char *const names[] = { "call_rcu",  "IO iothread1", "CPU 0/TCG",
				     "CPU 1/TCG", "CPU 2/TCG",	  "CPU 3/TCG" };
static pthread_barrier_t named;

static void *idle(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&named);
	pause();
	return NULL;
}

int main(void)
{
	const unsigned int nr_threads = sizeof(names) / sizeof(names[0]);
	pthread_t thread;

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
