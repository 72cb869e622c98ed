// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives every thread of some processes one random affinity after another, and at the end all of
 * the CPUs from --first to --last. Prints the number of changes. Processes may end meanwhile.
 */
#include "../../../bench/workloads/program.h"

#include <dirent.h>

#define USAGE "repin [--seconds S] [--seed N] --first CPU --last CPU PID..."

struct range {
	int first, count;
};

/* Never empty: one of the CPUs is certain, and each of the others has the given odds. */
static cpu_set_t draw_cpus(struct range range, double odds)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(range.first + lrand48() % range.count, &cpus);
	for (int i = 0; i < range.count; i++)
		if (drand48() < odds)
			CPU_SET(range.first + i, &cpus);
	return cpus;
}

static long pin_threads(const char *pid, struct range range, double odds)
{
	const struct dirent *entry;
	long changes = 0;
	char path[64];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%s/task", pid);
	threads = opendir(path);
	if (!threads)
		return 0;
	while ((entry = readdir(threads))) {
		cpu_set_t cpus = draw_cpus(range, odds);
		pid_t tid = atoi(entry->d_name);

		changes += tid && !sched_setaffinity(tid, sizeof(cpus), &cpus);
	}
	closedir(threads);
	return changes;
}

int main(int argc, char **argv)
{
	double seconds = 1, seed = 0, first = 1, last = 0, end_s;
	const struct knob knobs[] = { { "seconds", &seconds },
				      { "seed", &seed },
				      { "first", &first },
				      { "last", &last },
				      { 0 } };
	struct range range;
	long changes = 0;

	argc = parse_knobs(argv, knobs, USAGE);
	if (!argc || first > last || last >= CPU_SETSIZE)
		errx(EXIT_USAGE, "usage: " USAGE);
	range = (struct range){ (int)first, (int)(last - first) + 1 };
	srand48((long)seed);

	end_s = now_s() + seconds;
	while (now_s() < end_s)
		changes += pin_threads(argv[lrand48() % argc], range, 0.3);
	for (int i = 0; i < argc; i++)
		pin_threads(argv[i], range, 1);
	printf("%ld\n", changes);
	return EXIT_SUCCESS;
}
