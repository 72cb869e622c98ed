// SPDX-License-Identifier: GPL-2.0-only
/*
 * A parallel program that sleeps and wakes: the first thread naps, wakes the others, and all do a
 * piece of work; it naps again when the last is done. Every wake-up's delay is recorded.
 */
#include "workers.h"

#include <semaphore.h>
#include <sys/prctl.h>

#define USAGE "wakeups [--threads N] [--work AMOUNT] [--nap S] " WINDOW_USAGE
#define MAX_DELAYS 1000000

static double work = 100000, nap_s = 0.001;
static double from_s, until_s;
static int nr_threads;

static struct bell {
	sem_t semaphore;
	_Atomic double rung_s;
} bells[MAX_WORKERS];
static atomic_int nr_working;

static double delays_s[MAX_DELAYS];
static atomic_size_t nr_delays;

static void note_delay(double due_s)
{
	double woken_s = now_s();

	if (due_s >= from_s && due_s < until_s && nr_delays < MAX_DELAYS - MAX_WORKERS)
		delays_s[nr_delays++] = woken_s - due_s;
}

static void ring(struct bell *bell)
{
	bell->rung_s = now_s();
	sem_post(&bell->semaphore);
}

static void await(struct bell *bell)
{
	while (sem_wait(&bell->semaphore))
		;
	note_delay(bell->rung_s);
}

static void lead(void)
{
	double due_s = now_s() + nap_s;

	sleep_until(due_s);
	note_delay(due_s);
	nr_working = nr_threads;
	for (int i = 1; i < nr_threads; i++)
		ring(&bells[i]);
	do_work((uint64_t)work);
	if (--nr_working)
		await(&bells[0]);
}

static void step(struct worker *self)
{
	if (!self->index) {
		lead();
		return;
	}
	await(&bells[self->index]);
	do_work((uint64_t)work);
	if (!--nr_working)
		ring(&bells[0]);
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double threads = 2, rate;
	const struct knob knobs[] = { { "threads", &threads },
				      { "work", &work },
				      { "nap", &nap_s },
				      WINDOW_KNOBS(window),
				      { 0 } };
	size_t count;

	if (parse_knobs(argv, knobs, USAGE))
		errx(EXIT_USAGE, "usage: " USAGE);
	prctl(PR_SET_TIMERSLACK, 1);
	for (int i = 0; i < MAX_WORKERS; i++)
		sem_init(&bells[i].semaphore, 0, 0);
	nr_threads = (int)threads;
	from_s = now_s() + window.warmup_s;
	until_s = from_s + window.seconds;

	rate = workers_run(nr_threads, step, &window)->rate;
	count = nr_delays;
	if (!count)
		errx(EXIT_FAILURE, "no thread woke during the window");
	printf("rate=%f\np50_us=%f\np99_us=%f\np999_us=%f\n", rate,
	       1e6 * percentile(delays_s, count, 50), 1e6 * percentile(delays_s, count, 99),
	       1e6 * percentile(delays_s, count, 99.9));
	return 0;
}
