// SPDX-License-Identifier: GPL-2.0-only
/*
 * A pool of threads that do short jobs, as a storage daemon has. Each thread's jobs are due at
 * random times, whether or not its last one is done, and some go on in a second thread. A job is
 * timed from when it was due until its last part ends.
 */
#include "workers.h"

#include <math.h>
#include <semaphore.h>
#include <sys/prctl.h>

#define USAGE "pool [--threads N] [--rate JOBS] [--work AMOUNT] [--seed N] " WINDOW_USAGE
#define MAX_JOBS 4000000
#define WORK_RANGE 15.0 /* The longest part of a job, which is --work, over the shortest. */
#define HANDED_ON (1.0 / 3)

static double threads = 256, rate = 1000, work = 300000, seed = 1;
static double from_s, until_s;

static struct member {
	_Alignas(128) sem_t bell;
	_Atomic double handed_due_s; /* Of the job that another thread has handed over, or 0. */
	double own_due_s;
	/* Apart, so that a seed gives the same jobs however the threads are scheduled. */
	unsigned short own_luck[3], handed_luck[3];
} members[MAX_WORKERS];

static double times_us[MAX_JOBS];
static atomic_size_t nr_jobs;

static void do_part(unsigned short luck[3])
{
	do_work((uint64_t)(work / pow(WORK_RANGE, erand48(luck))));
}

/* Jobs count by their end. If they counted by when they were due, the slowest would be missing. */
static void end_job(double due_s)
{
	double end_s = now_s();

	if (end_s >= from_s && end_s < until_s && nr_jobs < MAX_JOBS - MAX_WORKERS)
		times_us[nr_jobs++] = (end_s - due_s) * 1e6;
}

static void hand_on(struct member *from, struct member *to, double due_s)
{
	double none = 0;

	if (atomic_compare_exchange_strong(&to->handed_due_s, &none, due_s)) {
		sem_post(&to->bell);
	} else { /* That thread has a job waiting already. */
		do_part(from->handed_luck);
		end_job(due_s);
	}
}

static double pause_s(struct member *me)
{
	return -log(1 - erand48(me->own_luck)) * threads / rate;
}

static void do_own_job(struct member *me)
{
	do_part(me->own_luck);
	if (erand48(me->own_luck) < HANDED_ON)
		hand_on(me, &members[(int)(erand48(me->own_luck) * threads)], me->own_due_s);
	else
		end_job(me->own_due_s);
	me->own_due_s += pause_s(me);
}

static void step(struct worker *self)
{
	struct member *me = &members[self->index];
	const struct timespec due = timespec_of(me->own_due_s);

	if (!sem_clockwait(&me->bell, CLOCK_MONOTONIC, &due)) {
		double due_s = atomic_exchange(&me->handed_due_s, 0);

		do_part(me->handed_luck);
		end_job(due_s);
	} else if (errno == ETIMEDOUT) {
		do_own_job(me);
	}
}

static void draw_luck(unsigned short luck[3])
{
	for (int i = 0; i < 3; i++)
		luck[i] = (unsigned short)lrand48();
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	const struct knob knobs[] = { { "threads", &threads }, { "rate", &rate },
				      { "work", &work },       { "seed", &seed },
				      WINDOW_KNOBS(window),    { 0 } };
	const double start_s = now_s();
	size_t count;

	if (parse_knobs(argv, knobs, USAGE) || !rate)
		errx(EXIT_USAGE, "usage: " USAGE);
	threads = floor(threads);
	prctl(PR_SET_TIMERSLACK, 1);
	srand48((long)seed);
	for (struct member *each = members; each < members + MAX_WORKERS; each++) {
		sem_init(&each->bell, 0, 0);
		draw_luck(each->own_luck);
		draw_luck(each->handed_luck);
		each->own_due_s = start_s + pause_s(each);
	}
	from_s = start_s + window.warmup_s;
	until_s = from_s + window.seconds;

	workers_run((int)threads, step, &window);
	count = nr_jobs;
	if (!count)
		errx(EXIT_FAILURE, "no job ended during the window");
	printf("rate=%f\n", (double)count / window.seconds);
	print_percentiles(times_us, count);
	return 0;
}
