// SPDX-License-Identifier: GPL-2.0-only
/* A ring of threads. Each sleeps until it gets a token, works, and passes the token on. */
#include "workers.h"

#include <semaphore.h>

#define USAGE "ring [--threads N] [--work AMOUNT] " WINDOW_USAGE

static double work = 100000;
static int nr_threads;
static sem_t tokens[MAX_WORKERS];

static void step(struct worker *self)
{
	while (sem_wait(&tokens[self->index]))
		;
	do_work((uint64_t)work);
	sem_post(&tokens[(self->index + 1) % nr_threads]);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = online_cpus();
	const struct knob knobs[] = {
		{ "threads", &threads }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};

	if (parse_knobs(argv, knobs, USAGE))
		errx(EXIT_USAGE, "usage: " USAGE);
	nr_threads = (int)threads;
	/* Every other thread has one, so half of them are busy. */
	for (int i = 0; i < MAX_WORKERS; i++)
		sem_init(&tokens[i], 0, i % 2 == 0);
	printf("rate=%f\n", workers_total_rate(workers_run(nr_threads, step, &window), nr_threads));
	return 0;
}
