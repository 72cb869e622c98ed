// SPDX-License-Identifier: GPL-2.0-only
/* Computes on other CPUs in each phase: load that shifts. A phase is a mask of CPUs, in decimal. */
#include "workers.h"

#include <semaphore.h>

#define USAGE "phases [--work AMOUNT] [--warmup S] [--seconds PHASE] MASK..."
#define MAX_CPUS 31

static double work = 100000;
static atomic_uint busy_cpus;
static sem_t starts[MAX_CPUS];

static void step(struct worker *self)
{
	static _Thread_local bool placed;

	if (!placed) {
		cpu_set_t cpus = { 0 };

		CPU_SET(self->index, &cpus);
		if (sched_setaffinity(0, sizeof(cpus), &cpus))
			err(EXIT_FAILURE, "CPU %d", self->index);
		placed = true;
	}
	while (!(busy_cpus & 1U << self->index))
		sem_wait(&starts[self->index]);
	do_work((uint64_t)work);
}

static void enter(const char *mask, int nr_cpus)
{
	busy_cpus = (unsigned int)parse_number(mask);
	for (int i = 0; i < nr_cpus; i++)
		sem_post(&starts[i]);
}

static double total_steps(const struct worker *workers, int nr_cpus)
{
	double total = 0;

	for (int i = 0; i < nr_cpus; i++)
		total += (double)workers[i].steps;
	return total;
}

int main(int argc, char **argv)
{
	double warmup_s = 0, seconds = 2, start_s = now_s(), steps;
	const struct knob knobs[] = {
		{ "work", &work }, { "warmup", &warmup_s }, { "seconds", &seconds }, { 0 }
	};
	const int nr_cpus = online_cpus() < MAX_CPUS ? (int)online_cpus() : MAX_CPUS;
	const struct worker *workers;

	argc = parse_knobs(argv, knobs, USAGE);
	if (!argc)
		errx(EXIT_USAGE, "usage: " USAGE);
	for (int i = 0; i < nr_cpus; i++)
		sem_init(&starts[i], 0, 0);
	workers = workers_run(nr_cpus, step, &(struct window){ 0 });

	enter(argv[0], nr_cpus);
	start_s += warmup_s;
	sleep_until(start_s);
	steps = total_steps(workers, nr_cpus);
	for (int i = 0; i < argc; i++) {
		enter(argv[i], nr_cpus);
		sleep_until(start_s + (i + 1) * seconds);
	}
	printf("rate=%f\n", (total_steps(workers, nr_cpus) - steps) / (now_s() - start_s));
	return 0;
}
