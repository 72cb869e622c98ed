// SPDX-License-Identifier: GPL-2.0-only
#include "stats/queue.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Odds of 0 or infinity would divide by zero. */
#define LEAST_DUTY 1e-4
#define MOST_DUTY 0.999
#define MOST_ELASTIC_DUTY 0.9
/* What a core's second thread adds to its work: each of two then runs at 0.6. */
#define SIBLING_GAIN 0.2
/* Making up for waits shortens the threads' rests, by this factor at most. */
#define MOST_HURRY 3
#define HURRY_STEPS 12

int queue_add(struct queue *queue, double duty, double weight)
{
	const double works = fmin(fmax(duty, LEAST_DUTY), MOST_DUTY), rests = 1 - works;
	struct queue_state *states =
		reallocarray(queue->states, queue->nr_threads + 2, sizeof(*states));

	if (!states)
		return -ENOMEM;
	queue->states = states;
	states[0] = states[++queue->nr_threads] = (struct queue_state){ 0 };
	/* n threads are runnable if the new one and n - 1 others are, or if n others are. */
	for (size_t n = queue->nr_threads; n > 0; n--) {
		const double either = works + rests * states[n].ratio;
		const struct queue_state *fewer = &states[n - 1];

		states[n].weight += works / either * (fewer->weight + weight - states[n].weight);
		states[n].ratio = n == 1 ? either / rests
					 : fewer->ratio * either / (works + rests * fewer->ratio);
	}
	queue->duty += duty;
	queue->elastic_duty += duty < MOST_ELASTIC_DUTY ? duty : 0;
	return 0;
}

int queue_copy(const struct queue *queue, struct queue *ret)
{
	const size_t size = (queue->nr_threads + 1) * sizeof(*queue->states);

	*ret = *queue;
	if (!queue->states)
		return 0;
	ret->states = malloc(size);
	if (!ret->states)
		return -ENOMEM;
	memcpy(ret->states, queue->states, size);
	return 0;
}

void queue_free(struct queue *queue)
{
	free(queue->states);
	*queue = (struct queue){ 0 };
}

double queue_speed(const struct processors *processors, double nr_running)
{
	const double siblings = nr_running - processors->nr_cores;

	return siblings > 0 ? 1 - (1 - SIBLING_GAIN) * siblings / nr_running : 1;
}

/*
 * The part of the time for which each of n runnable threads runs. Imbalance needs both a thread
 * that found no idle CPU as it woke, and a CPU that has gone idle since. It is therefore worst when
 * there are as many threads as CPUs, and falls off steeply on both sides.
 */
static double share_of(const struct processors *processors, double n)
{
	const double even = fmin(processors->nr_cpus / n, 1);
	const double balance = fmin((n - 1) / processors->nr_cpus, 1) * even;

	return even * (1 - processors->imbalance * (balance * balance) * (balance * balance));
}

/* Sums over the states, each by its chance. */
struct means {
	double running, work, waiting;
};

static struct means means_of(const struct queue *queue, const struct processors *processors,
			     double hurry)
{
	struct means sums = { 0 };
	double chance = 1;

	for (size_t n = 1; n <= queue->nr_threads; n++) {
		const double share = share_of(processors, (double)n), running = share * (double)n;
		const double speed = queue_speed(processors, running);
		double scale;

		chance *= queue->states[n].ratio * hurry / (share * speed);
		/* The chances are kept summing to 1, so that they cannot overflow. */
		scale = 1 / (1 + chance);
		sums.running = (sums.running + chance * running) * scale;
		sums.work = (sums.work + chance * running * speed) * scale;
		sums.waiting =
			(sums.waiting + chance * queue->states[n].weight * (1 - share)) * scale;
		chance *= scale;
	}
	return sums;
}

struct queue_outcome queue_solve(const struct queue *queue, const struct processors *processors,
				 double made_up)
{
	struct means means = means_of(queue, processors, 1);
	double least = 1, most = MOST_HURRY, work;

	if (queue->duty <= 0)
		return (struct queue_outcome){ .speed = 1 };
	work = means.work +
	       made_up * (queue->duty - means.work) * queue->elastic_duty / queue->duty;
	for (int step = 0; step < HURRY_STEPS; step++) {
		const double hurry = (least + most) / 2;
		const struct means tried = means_of(queue, processors, hurry);

		if (tried.work < work) {
			least = hurry;
			means = tried;
		} else {
			most = hurry;
		}
	}
	return (struct queue_outcome){ means.waiting, means.work / means.running };
}
