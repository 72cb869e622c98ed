/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long threads wait for a pool of CPUs: the finite-source queue with processor sharing.
 *
 * Each thread works and rests by turns, and those that are runnable share the CPUs evenly. Such a
 * queue has a product form. The chance that a set of threads is runnable is the product of their
 * odds of working, divided by g(1) g(2) ... g(n), where n is the size of the set and g(k) the speed
 * of a thread while k are runnable. That holds for any lengths of the bursts, so a thread's duty,
 * the part of the time for which it would work if it never waited, is all that needs to be known.
 *
 * Two things have no product form, and are approximated. Threads that wake as a gang enter with the
 * true distribution of their number, and the divisor is damped by the load's peakedness, as in
 * Hayward's approximation. Threads that make up for waits come back sooner.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Of each of two busy threads of one core. */
#define SHARED_CORE_SPEED 0.6

struct processors {
	int nr_cpus, nr_cores;
	/* Of a thread's time, what it waits although a CPU is idle, when there is one for each. */
	double imbalance;
	/* A thread that never rests keeps its CPU, and those that wake queue on the others. */
	bool favours_busy;
};

/* The state in which n threads are runnable, on a host where none has to wait. */
struct queue_state {
	double ratio;  /* of its chance to that of n - 1; the chances themselves would underflow */
	double weight; /* the mean sum of the runnable threads' weights */
};

/* It starts zeroed. */
struct queue {
	struct queue_state *states; /* by n, from 0 to nr_threads */
	size_t nr_threads;
	double duty;	     /* summed over the threads */
	double elastic_duty; /* and over those that have the time to make up for a wait */
	size_t nr_busy;	     /* the others, which hardly rest */
	double busy_weight;
	double variance;   /* of the number of runnable threads, if all were independent */
	double covariance; /* what gangs add to that */
};

struct queue_outcome {
	double waiting; /* the sum of each thread's weight times the part of the time that it waits
			 */
	double speed;	/* of a running thread, which is 1 on a core of its own */
};

/* These three return 0 or -ENOMEM. */
int queue_add(struct queue *queue, double duty, double weight);
/* Adds @nr threads that are alike, and of which any two have the correlation. */
int queue_add_gang(struct queue *queue, size_t nr, double correlation, double duty, double weight);
int queue_copy(const struct queue *queue, struct queue *ret);
void queue_free(struct queue *queue);

/* @made_up is the part of the work that waiting puts off which threads then do in their rests. */
struct queue_outcome queue_solve(const struct queue *queue, const struct processors *processors,
				 double made_up);

/* The speed of a thread while so many run. The scheduler fills idle cores first. */
double queue_speed(const struct processors *processors, double nr_running);
