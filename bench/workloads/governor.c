// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stand-in for Linux's steal governor, which runs in a guest. After each interval it gives up a
 * vCPU if the guest's steal was high, and takes one back if it was low. As in Linux, steal is a
 * part of the time of all vCPUs, including those that were given up.
 *
 * Linux steers tasks away from those vCPUs, and this takes them out of a cgroup's cpuset. It runs
 * until SIGTERM, and prints how many vCPUs it kept during its window, and at the window's end.
 */
#include "proc_stat.h"
#include "workers.h"

#define USAGE "governor CGROUP [--interval S] [--warmup S] [--seconds S]"
#define HIGH_STEAL 0.05
#define LOW_STEAL 0.02

static void confine(const char *cgroup, int nr_vcpus)
{
	char cpus[32];

	snprintf(cpus, sizeof(cpus), "0-%d", nr_vcpus - 1);
	write_setting(cgroup, "cpuset.cpus", cpus);
}

static int next_count(int kept, int all, double steal)
{
	if (steal > HIGH_STEAL && kept > 1)
		return kept - 1;
	return steal <= LOW_STEAL && kept < all ? kept + 1 : kept;
}

int main(int argc, char **argv)
{
	double interval_s = 1, warmup_s = 0, seconds = 2;
	const struct knob knobs[] = {
		{ "interval", &interval_s }, { "warmup", &warmup_s }, { "seconds", &seconds }, { 0 }
	};
	const int all = (int)online_cpus(), stat = open_or_die("/proc/stat");
	const double start_s = now_s();
	double last_s = start_s, last_stolen_s = proc_stat_s(stat, "cpu ", STAT_STEAL);
	double watched_s = 0, vcpu_s = 0, steal_s = 0;
	int kept = all, kept_at_end = all;

	if (parse_knobs(argv, knobs, USAGE) != 1 || !interval_s)
		errx(EXIT_USAGE, "usage: " USAGE);
	while (!await_end(interval_s)) {
		const double at_s = now_s(), stolen_s = proc_stat_s(stat, "cpu ", STAT_STEAL);
		const double length_s = at_s - last_s, age_s = at_s - start_s;
		const int next = next_count(kept, all, (stolen_s - last_stolen_s) / length_s / all);

		if (age_s > warmup_s && age_s - length_s < warmup_s + seconds) {
			watched_s += length_s;
			vcpu_s += kept * length_s;
			steal_s += stolen_s - last_stolen_s;
			kept_at_end = kept;
		}
		if (next != kept)
			confine(argv[0], next);
		kept = next;
		last_s = at_s;
		last_stolen_s = stolen_s;
	}
	confine(argv[0], all);
	if (!watched_s)
		errx(EXIT_FAILURE, "no interval ended during the window");
	printf("vcpus=%f\nlast_vcpus=%d\nsteal=%f\n", vcpu_s / watched_s, kept_at_end,
	       steal_s / watched_s / all);
	return 0;
}
