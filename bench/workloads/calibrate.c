// SPDX-License-Identifier: GPL-2.0-only
/* Finds the --work that takes a given time here, so that every side can be given the same. */
#include "workers.h"

#define USAGE "calibrate [--us MICROSECONDS]"
#define NR_TRIALS 31
#define TRIAL_WORK 1000000

int main(int argc, char **argv)
{
	double us = 500, took_s[NR_TRIALS];
	const struct knob knobs[] = { { "us", &us }, { 0 } };

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc)
		errx(EXIT_USAGE, "usage: " USAGE);
	for (int i = 0; i < NR_TRIALS; i++) {
		double start_s = now_s();

		do_work(TRIAL_WORK);
		took_s[i] = now_s() - start_s;
	}
	printf("work=%.0f\n", TRIAL_WORK * us / 1e6 / percentile(took_s, NR_TRIALS, 50));
	return 0;
}
