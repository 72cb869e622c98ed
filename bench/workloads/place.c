// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moves threads to given CPUs, then gives them their affinity back.
 *
 * The default scheduler keeps a placement, good or bad, for many seconds, so samples are only
 * independent if each starts from a new one. A sleeping thread moves when it wakes: hence --hold.
 */
#include "program.h"

#define USAGE "place [--hold S] TID=CPU..."

struct thread {
	pid_t tid;
	cpu_set_t before, during;
};

static bool set_affinity(pid_t tid, const cpu_set_t *cpus)
{
	if (!sched_setaffinity(tid, sizeof(*cpus), cpus))
		return true;
	warn("cannot move thread %d", tid);
	return false;
}

/* The kernel remembers a list as a pin, even if it was only the cpuset's, which may yet grow. */
static bool give_back(const struct thread *thread)
{
	cpu_set_t cpus;

	memset(&cpus, 0xff, sizeof(cpus));
	if (!set_affinity(thread->tid, &cpus))
		return false;
	if (!sched_getaffinity(thread->tid, sizeof(cpus), &cpus) &&
	    CPU_EQUAL(&cpus, &thread->before))
		return true;
	return set_affinity(thread->tid, &thread->before);
}

int main(int argc, char **argv)
{
	double hold_s = 0.1;
	const struct knob knobs[] = { { "hold", &hold_s }, { 0 } };
	struct thread *threads;
	bool ok = true;

	argc = parse_knobs(argv, knobs, USAGE);
	threads = zalloc((size_t)argc, sizeof(*threads));
	for (int i = 0; i < argc; i++) {
		threads[i].tid = (pid_t)parse_number(strsep(&argv[i], "="));
		if (!argv[i])
			errx(EXIT_USAGE, "usage: " USAGE);
		CPU_SET(parse_cpu(argv[i]), &threads[i].during);
		if (sched_getaffinity(threads[i].tid, sizeof(cpu_set_t), &threads[i].before))
			err(EXIT_FAILURE, "thread %d", threads[i].tid);
	}

	for (int i = 0; i < argc; i++)
		ok &= set_affinity(threads[i].tid, &threads[i].during);
	sleep_for(hold_s);
	for (int i = 0; i < argc; i++)
		ok &= give_back(&threads[i]);
	free(threads);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
