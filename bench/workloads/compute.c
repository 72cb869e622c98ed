// SPDX-License-Identifier: GPL-2.0-only
/* Threads that compute and never synchronise: the busy neighbour, and efficiency's yardstick. */
#include "workers.h"

#define USAGE "compute [--threads N] [--work AMOUNT] " WINDOW_USAGE

static double work = 100000;

static void step(struct worker *self)
{
	(void)self;
	do_work((uint64_t)work);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = online_cpus();
	const struct knob knobs[] = {
		{ "threads", &threads }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};
	const struct worker *workers;

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc)
		errx(EXIT_USAGE, "usage: " USAGE);
	workers = workers_run((int)threads, step, &window);
	printf("rate=%f\n", workers_total_rate(workers, (int)threads));
	return 0;
}
