/* SPDX-License-Identifier: GPL-2.0-only */
/* Threads that count their steps, and the window in which the steps are measured. */
#pragma once

#include "program.h"
#include "work.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define MAX_WORKERS 1024

struct worker {
	_Alignas(128) atomic_ulong steps; /* A cache line each, or counting would synchronise. */
	void (*step)(struct worker *self);
	int index;
	double rate; /* Steps a second, once measured. */
};

/* The load lingers after the window, until SIGTERM, for a sampler that started late. */
struct window {
	double warmup_s, seconds, linger_s;
};

#define WINDOW_USAGE "[--warmup S] [--seconds S] [--linger S]"
#define WINDOW_KNOBS(w)                                           \
	{ "warmup", &(w).warmup_s }, { "seconds", &(w).seconds }, \
	{                                                         \
		"linger", &(w).linger_s                           \
	}

/* Keeps SIGTERM for await_end(), also from the threads that start later. */
static inline sigset_t hold_end(void)
{
	sigset_t end;

	sigemptyset(&end);
	sigaddset(&end, SIGTERM);
	sigprocmask(SIG_BLOCK, &end, NULL);
	return end;
}

/* Returns whether SIGTERM came in time. */
static inline bool await_end(double patience_s)
{
	const struct timespec patience = timespec_of(patience_s);
	const sigset_t end = hold_end();

	return sigtimedwait(&end, NULL, &patience) == SIGTERM;
}

static inline void *worker_main(void *arg)
{
	struct worker *self = arg;

	for (unsigned long steps = 1;; steps++) {
		self->step(self);
		atomic_store_explicit(&self->steps, steps, memory_order_relaxed);
	}
	return NULL;
}

/*
 * Repeats @step in @count threads and returns them with their rates. They are never joined:
 * checking for the end would add synchronisation to the workload.
 */
static inline struct worker *workers_run(int count, void (*step)(struct worker *),
					 const struct window *window)
{
	static struct worker workers[MAX_WORKERS];
	double start_s, elapsed_s;

	if (window->linger_s)
		hold_end();
	if (count < 1 || count > MAX_WORKERS)
		errx(EXIT_USAGE, "there must be 1 to %d threads", MAX_WORKERS);
	for (int i = 0; i < count; i++) {
		pthread_t thread;

		workers[i].step = step;
		workers[i].index = i;
		errno = pthread_create(&thread, NULL, worker_main, &workers[i]);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
	sleep_for(window->warmup_s);

	start_s = now_s();
	for (int i = 0; i < count; i++)
		workers[i].rate = -(double)workers[i].steps;
	sleep_for(window->seconds);
	elapsed_s = now_s() - start_s;
	for (int i = 0; i < count; i++)
		workers[i].rate = (workers[i].rate + (double)workers[i].steps) / elapsed_s;

	if (window->linger_s)
		await_end(window->linger_s);
	return workers;
}

static inline double workers_total_rate(const struct worker *workers, int count)
{
	double total = 0;

	for (int i = 0; i < count; i++)
		total += workers[i].rate;
	return total;
}

static inline double online_cpus(void)
{
	return (double)sysconf(_SC_NPROCESSORS_ONLN);
}
