/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long threads wait for a pool of CPUs: the finite-source queue with processor sharing.
 *
 * Each thread works and rests by turns, and those that are runnable share the CPUs evenly. Such a
 * queue has a product form. The chance that a set of threads is runnable is the product of their
 * odds of working, divided by g(1) g(2) ... g(n), where n is the size of the set and g(k) the speed
 * of a thread while k are runnable. That holds for any lengths of the bursts, so a thread's duty,
 * the part of the time for which it would work if it never waited, is all that needs to be known.
 */
#pragma once

#include <stddef.h>

struct processors {
	int nr_cpus, nr_cores;
	/* Of a thread's time, what it waits although a CPU is idle, when there is one for each. */
	double imbalance;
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
};

struct queue_outcome {
	double waiting; /* the sum of each thread's weight times the part of the time that it waits
			 */
	double speed;	/* of a running thread, which is 1 on a core of its own */
};

/* These two return 0 or -ENOMEM. */
int queue_add(struct queue *queue, double duty, double weight);
int queue_copy(const struct queue *queue, struct queue *ret);
void queue_free(struct queue *queue);

/* @made_up is the part of the work that waiting puts off which threads then do in their rests. */
struct queue_outcome queue_solve(const struct queue *queue, const struct processors *processors,
				 double made_up);

/* The speed of a thread while so many run. The scheduler fills idle cores first. */
double queue_speed(const struct processors *processors, double nr_running);
