/* SPDX-License-Identifier: GPL-2.0-only */
/* What every measuring program needs: a clock, numeric options and fatal errors. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXIT_USAGE 2

/* "--name VALUE". A table of these ends with an empty entry. */
struct knob {
	const char *name;
	double *value;
};

static inline double now_s(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return (double)ts.tv_sec + (double)ts.tv_nsec / 1e9;
}

static inline struct timespec timespec_of(double time_s)
{
	struct timespec ts = { .tv_sec = (time_t)time_s };

	ts.tv_nsec = (long)((time_s - (double)ts.tv_sec) * 1e9);
	return ts;
}

static inline void sleep_until(double when_s)
{
	const struct timespec ts = timespec_of(when_s);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &ts, NULL) == EINTR)
		;
}

static inline void sleep_for(double duration_s)
{
	sleep_until(now_s() + duration_s);
}

static inline void *zalloc(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		err(EXIT_FAILURE, "calloc");
	return memory;
}

static inline double parse_number(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= 0 && value < 1e12))
		errx(EXIT_USAGE, "'%s' is not a number of zero or more", text);
	return value;
}

static inline int parse_cpu(const char *text)
{
	double cpu = parse_number(text);

	if (cpu >= CPU_SETSIZE)
		errx(EXIT_USAGE, "CPU %s is out of range", text);
	return (int)cpu;
}

/* Sets the knobs given in @argv, moves the other arguments to its front and counts them. */
static inline int parse_knobs(char **argv, const struct knob *knobs, const char *usage)
{
	int nr_args = 0;

	for (char **arg = argv + 1; *arg; arg++) {
		const struct knob *knob = knobs;

		if (strncmp(*arg, "--", 2) != 0) {
			argv[nr_args++] = *arg;
			continue;
		}
		while (knob->name && strcmp(knob->name, *arg + 2) != 0)
			knob++;
		if (!knob->name || !*++arg)
			errx(EXIT_USAGE, "usage: %s", usage);
		*knob->value = parse_number(*arg);
	}
	return nr_args;
}

static inline int open_or_die(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		err(EXIT_FAILURE, "%s", path);
	return fd;
}

static inline void write_setting(const char *cgroup, const char *name, const char *value)
{
	char path[4096];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", cgroup, name);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || write(fd, value, strlen(value)) < 0 || close(fd))
		err(EXIT_FAILURE, "%s", path);
}

/* Reads a kernel file afresh. Samplers keep theirs open, as opening costs more than reading. */
static inline bool reread(int fd, char *text, size_t size)
{
	ssize_t len = pread(fd, text, size - 1, 0);

	text[len > 0 ? len : 0] = '\0';
	return len > 0;
}

static inline int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* The nearest-rank percentile of at least one value. Sorts @values. */
static inline double percentile(double *values, size_t count, double percent)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return values[(count * (size_t)(10 * percent + 0.5) + 999) / 1000 - 1];
}

static inline void print_percentiles(double *times_us, size_t count)
{
	printf("p50_us=%f\n", percentile(times_us, count, 50));
	printf("p90_us=%f\n", percentile(times_us, count, 90));
	printf("p99_us=%f\n", percentile(times_us, count, 99));
	printf("max_us=%f\n", percentile(times_us, count, 100));
}
