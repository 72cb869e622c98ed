// SPDX-License-Identifier: GPL-2.0-only
/* Threads that do a part of each piece of work under one mutex, which is held half of the time. */
#include "workers.h"

#define USAGE "mutex [--threads N] [--work AMOUNT] " WINDOW_USAGE

static double work = 100000, threads;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void step(struct worker *self)
{
	const double locked = work / threads / 2;

	(void)self;
	do_work((uint64_t)(work - locked));
	pthread_mutex_lock(&lock);
	do_work((uint64_t)locked);
	pthread_mutex_unlock(&lock);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	const struct knob knobs[] = {
		{ "threads", &threads }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};

	threads = online_cpus();
	if (parse_knobs(argv, knobs, USAGE))
		errx(EXIT_USAGE, "usage: " USAGE);
	printf("rate=%f\n",
	       workers_total_rate(workers_run((int)threads, step, &window), (int)threads));
	return 0;
}
