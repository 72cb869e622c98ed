// SPDX-License-Identifier: GPL-2.0-only
/*
 * Measures a program that has started earlier, and is frozen in a cgroup. The program appends to a
 * log, in which a mark stands for each unit of its work. This thaws the program, counts the marks
 * that it writes during a window, and freezes it again.
 *
 * Real computing is slow to emulate, so the program runs only for the last --lead seconds of the
 * warm-up. Until then every CPU burns, so that the guest does not come from idling with credit.
 */
#include "workers.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define USAGE "progress CGROUP LOG MARK [--lead S] [--work AMOUNT] " WINDOW_USAGE

static double work = 100000, thaw_s;

static void *burn_until_thaw(void *unused)
{
	while (now_s() < thaw_s)
		do_work((uint64_t)work);
	return unused;
}

static void start_burning(void)
{
	for (int i = 0; i < online_cpus(); i++) {
		pthread_t thread;

		errno = pthread_create(&thread, NULL, burn_until_thaw, NULL);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
}

static size_t size_of(int log)
{
	struct stat status;

	if (fstat(log, &status))
		err(EXIT_FAILURE, "fstat");
	return (size_t)status.st_size;
}

static size_t count_marks(int log, size_t from, size_t to, const char *mark)
{
	const char *text;
	size_t count = 0;

	if (from >= to)
		return 0;
	text = mmap(NULL, to, PROT_READ, MAP_SHARED, log, 0);
	if (text == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	for (const char *at = text + from;
	     (at = memmem(at, (size_t)(text + to - at), mark, strlen(mark))); at++)
		count++;
	return count;
}

int main(int argc, char **argv)
{
	struct window window = { .seconds = 2 };
	double lead_s = 0, from_s, elapsed_s;
	const struct knob knobs[] = {
		{ "lead", &lead_s }, { "work", &work }, WINDOW_KNOBS(window), { 0 }
	};
	size_t from, to, count;
	int log;

	if (parse_knobs(argv, knobs, USAGE) != 3 || !*argv[2])
		errx(EXIT_USAGE, "usage: " USAGE);
	log = open_or_die(argv[1]);
	hold_end();
	thaw_s = now_s() + window.warmup_s - lead_s;
	start_burning();
	/* The program's threads must not delay the ends of the window. */
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }))
		err(EXIT_FAILURE, "sched_setscheduler");
	sleep_until(thaw_s);
	write_setting(argv[0], "cgroup.freeze", "0");
	sleep_until(thaw_s + lead_s);

	from_s = now_s();
	from = size_of(log);
	sleep_for(window.seconds);
	to = size_of(log);
	elapsed_s = now_s() - from_s;

	await_end(window.linger_s);
	write_setting(argv[0], "cgroup.freeze", "1");
	count = count_marks(log, from, to, argv[2]);
	printf("rate=%f\nunits=%zu\n", (double)count / elapsed_s, count);
	return 0;
}
