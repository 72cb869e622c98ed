// SPDX-License-Identifier: GPL-2.0-only
#include "stats/queue.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

/* Odds of 0 or infinity would divide by zero. */
#define LEAST_DUTY 1e-4
#define MOST_DUTY 0.999
#define MOST_ELASTIC_DUTY 0.9
/* Below 1, so that each number of runnable threads keeps some chance. */
#define MOST_CORRELATION 0.99
/* The states just short of a wide gang are raised to within this of it, so ratios stay finite. */
#define MOST_LOG_RATIO 50
/* Making up for waits shortens the threads' rests, by this factor at most. */
#define MOST_HURRY 3
#define HURRY_STEPS 14
/* A backlog is worked off while the queue is still long. The simulator's hosts chose this. */
#define BACKLOG_EXPONENT 0.5
/*
 * Where the scheduler favours busy threads, it passes this part of their waiting on to the others,
 * until two of those share each CPU. In the lab it was from 0.6 to 1.
 */
#define PASSED_ON 0.9
#define MOST_WAIT_FOR_THE_BUSY 0.5

static double chance_of_working(double duty)
{
	return fmin(fmax(duty, LEAST_DUTY), MOST_DUTY);
}

int queue_add(struct queue *queue, double duty, double weight)
{
	const double works = chance_of_working(duty), rests = 1 - works;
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
	queue->variance += works * rests;
	if (duty < MOST_ELASTIC_DUTY) {
		queue->elastic_duty += duty;
	} else {
		queue->nr_busy++;
		queue->busy_weight += weight;
	}
	return 0;
}

/* A state's chance as a logarithm, in which states of different queues can be summed. */
struct term {
	double log_chance, weight;
};

/* The caller frees them. They are NULL if there is no memory. */
static struct term *terms_of(const struct queue *queue)
{
	struct term *terms = calloc(queue->nr_threads + 1, sizeof(*terms));

	for (size_t n = 1; terms && n <= queue->nr_threads; n++)
		terms[n] = (struct term){ terms[n - 1].log_chance + log(queue->states[n].ratio),
					  queue->states[n].weight };
	return terms;
}

static void add_term(struct term *sum, struct term term, double log_factor, double more_weight)
{
	const double log_chance = term.log_chance + log_factor;
	const double gap = log_chance - sum->log_chance;

	sum->weight += (term.weight + more_weight - sum->weight) / (1 + exp(-gap));
	sum->log_chance = fmax(sum->log_chance, log_chance) + log1p(exp(-fabs(gap)));
}

/* For the part of the time that the correlation gives, either all of a gang work or none does. */
int queue_add_gang(struct queue *queue, size_t nr, double correlation, double duty, double weight)
{
	const double works = chance_of_working(duty), part = fmin(correlation, MOST_CORRELATION);
	/* Terms are relative to the state in which all rest, which the new threads make rarer. */
	const double log_odds = log(part / (1 - part)) - (double)nr * log(1 - works);
	const size_t nr_before = queue->nr_threads;
	AUTO_FREE struct term *before = terms_of(queue);
	AUTO_FREE struct term *after = NULL;
	int err = 0;

	for (size_t i = 0; i < nr; i++)
		err = err ?: queue_add(queue, duty, weight);
	after = err ? NULL : terms_of(queue);
	if (!before || !after)
		return -ENOMEM;
	for (size_t n = 0; n <= nr_before; n++) {
		add_term(&after[n], before[n], log_odds + log(1 - works), 0);
		add_term(&after[n + nr], before[n], log_odds + log(works), (double)nr * weight);
	}
	for (size_t n = queue->nr_threads; n > 0; n--)
		after[n - 1].log_chance =
			fmax(after[n - 1].log_chance, after[n].log_chance - MOST_LOG_RATIO);
	for (size_t n = 1; n <= queue->nr_threads; n++)
		queue->states[n] =
			(struct queue_state){ exp(after[n].log_chance - after[n - 1].log_chance),
					      after[n].weight };
	queue->covariance += (double)(nr * (nr - 1)) * part * works * (1 - works);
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

	return siblings > 0 ? 1 - 2 * (1 - SHARED_CORE_SPEED) * siblings / nr_running : 1;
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

/* The sum of each thread's weight times the part of the time that it waits, in the state n. */
static double waiting_in(const struct queue *queue, const struct processors *processors, size_t n)
{
	const double even = 1 - share_of(processors, (double)n), weight = queue->states[n].weight;
	const double nr_busy = (double)queue->nr_busy, nr_waking = (double)n - nr_busy;
	double more;

	if (!processors->favours_busy || !queue->nr_busy || nr_waking <= 0)
		return weight * even;
	more = fmin(PASSED_ON * even * nr_busy / nr_waking, fmax(MOST_WAIT_FOR_THE_BUSY - even, 0));
	return fmax(weight - queue->busy_weight, 0) * (even + more) +
	       queue->busy_weight * (even - more * nr_waking / nr_busy);
}

/* Sums over the states, each by its chance. */
struct means {
	double running, work, waiting;
};

static struct means means_of(const struct queue *queue, const struct processors *processors,
			     double made_up, double hurry)
{
	const double peakedness = 1 + queue->covariance / queue->variance;
	const double backlog = 1 + BACKLOG_EXPONENT * made_up, log_hurry = log(hurry);
	struct means sums = { 0 };
	double log_chance = 0, log_total = 0;

	for (size_t n = 1; n <= queue->nr_threads; n++) {
		const double share = share_of(processors, (double)n), running = share * (double)n;
		const double speed = queue_speed(processors, running);
		double part;

		log_chance += log(queue->states[n].ratio) +
			      (log_hurry - backlog * log(share) - log(speed)) / peakedness;
		/* The state's part of all so far. The chances themselves would overflow. */
		part = 1 / (1 + exp(log_total - log_chance));
		log_total = part > 0.5 ? log_chance - log(part) : log_total - log1p(-part);
		sums.running += part * (running - sums.running);
		sums.work += part * (running * speed - sums.work);
		sums.waiting += part * (waiting_in(queue, processors, n) - sums.waiting);
	}
	return sums;
}

struct queue_outcome queue_solve(const struct queue *queue, const struct processors *processors,
				 double made_up)
{
	double least = 1.0 / MOST_HURRY, most = MOST_HURRY, work;
	struct means means;

	if (queue->duty <= 0)
		return (struct queue_outcome){ .speed = 1 };
	means = means_of(queue, processors, 0, 1);
	work = means.work +
	       made_up * (queue->duty - means.work) * queue->elastic_duty / queue->duty;
	for (int step = 0; made_up > 0 && step < HURRY_STEPS; step++) {
		const double hurry = (least + most) / 2;
		const struct means tried = means_of(queue, processors, made_up, hurry);

		if (tried.work < work) {
			least = hurry;
			means = tried;
		} else {
			most = hurry;
		}
	}
	return (struct queue_outcome){ means.waiting, means.work / means.running };
}
