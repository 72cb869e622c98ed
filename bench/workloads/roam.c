// SPDX-License-Identifier: GPL-2.0-only
/* Confines threads to each of some CPUs in turn, for ever: a neighbour that moves. */
#include "program.h"

#define USAGE "roam [--every S] CPU,CPU... TID..."

int main(int argc, char **argv)
{
	double every_s = 0.5;
	const struct knob knobs[] = { { "every", &every_s }, { 0 } };
	int cpus[CPU_SETSIZE], nr_cpus = 0;

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc < 2)
		errx(EXIT_USAGE, "usage: " USAGE);
	do {
		cpus[nr_cpus++] = parse_cpu(strsep(&argv[0], ","));
	} while (argv[0] && nr_cpus < CPU_SETSIZE);

	for (int turn = 0;; turn = (turn + 1) % nr_cpus) {
		cpu_set_t set;

		CPU_ZERO(&set);
		CPU_SET(cpus[turn], &set);
		for (int i = 1; i < argc; i++)
			if (sched_setaffinity((pid_t)parse_number(argv[i]), sizeof(set), &set))
				err(EXIT_FAILURE, "cannot move thread %s", argv[i]);
		sleep_for(every_s);
	}
}
