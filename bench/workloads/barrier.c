// SPDX-License-Identifier: GPL-2.0-only
/* Threads that meet after each piece of work, and wait by blocking, spinning or PAUSE. */
#include "workers.h"

#define USAGE "barrier block|spin|pause [--threads N] [--work AMOUNT] " WINDOW_USAGE

#define POLL_NS 2000 /* Lockstep shows no CPU what another did any sooner. */

static double work = 100000;
static unsigned int nr_threads;
static bool use_pause;
static pthread_barrier_t blocking;
static atomic_uint arrived, generation;

static void block_step(struct worker *self)
{
	(void)self;
	do_work((uint64_t)work);
	pthread_barrier_wait(&blocking);
}

static void spin_step(struct worker *self)
{
	unsigned int mine = generation;

	(void)self;
	do_work((uint64_t)work);
	if (++arrived == nr_threads) {
		arrived = 0;
		generation++;
	}
	while (generation == mine)
		if (use_pause)
			__builtin_ia32_pause();
		else if (can_burn())
			do_work(POLL_NS);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = online_cpus();
	const struct knob knobs[] = {
		{ "threads", &threads }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};
	bool block;

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc != 1)
		errx(EXIT_USAGE, "usage: " USAGE);
	block = strcmp(argv[0], "block") == 0;
	use_pause = strcmp(argv[0], "pause") == 0;
	if (!block && !use_pause && strcmp(argv[0], "spin") != 0)
		errx(EXIT_USAGE, "usage: " USAGE);

	nr_threads = (unsigned int)threads;
	pthread_barrier_init(&blocking, NULL, nr_threads);
	printf("rate=%f\n",
	       workers_run((int)threads, block ? block_step : spin_step, &window)->rate);
	return 0;
}
