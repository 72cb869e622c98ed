// SPDX-License-Identifier: GPL-2.0-only
/* Half-idle threads: each works for 0.4 to 8 times --work, and then rests in proportion. */
#include "workers.h"

#include <sys/prctl.h>

#define USAGE "bursts [--threads N] [--work AMOUNT] [--rest S] " WINDOW_USAGE

static double work = 100000, rest_s = 0.0005;

static void step(struct worker *self)
{
	static _Thread_local unsigned short seed[3];
	double length;

	if (!self->steps)
		seed[2] = (unsigned short)self->index;
	length = 0.4 + 7.6 * erand48(seed);
	do_work((uint64_t)(length * work));
	sleep_for(length * rest_s);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = online_cpus();
	const struct knob knobs[] = { { "threads", &threads },
				      { "work", &work },
				      { "rest", &rest_s },
				      WINDOW_KNOBS(window),
				      { 0 } };

	if (parse_knobs(argv, knobs, USAGE))
		errx(EXIT_USAGE, "usage: " USAGE);
	prctl(PR_SET_TIMERSLACK, 1);
	printf("rate=%f\n",
	       workers_total_rate(workers_run((int)threads, step, &window), (int)threads));
	return 0;
}
