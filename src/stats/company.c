// SPDX-License-Identifier: GPL-2.0-only
#include "stats/company.h"

#include <math.h>

#include "base/array.h"

#define MEMORY_LOOKS 512
#define LEAST_LOOKS 8
/* Half of what the smallest gang has. */
#define LEAST_COMPANY 0.5
/* Independent vCPUs show this much by chance, if a sample has few of their bursts. */
#define LEAST_CORRELATION 0.1

void company_note(struct snapshot_vm *vm)
{
	const double keep = 1 - 1.0 / MEMORY_LOOKS;
	unsigned int nr_runnable = 0;

	array_for_each(thread, vm->threads, vm->nr_threads)
		nr_runnable += thread->kind == THREAD_VCPU && thread->latest.runnable;
	array_for_each(thread, vm->threads, vm->nr_threads) {
		struct company *sums = &thread->latest.company;
		const bool runnable = thread->latest.runnable;

		if (thread->kind != THREAD_VCPU)
			continue;
		for (int state = 0; state < 2; state++) {
			sums->looks[state] *= keep;
			sums->siblings[state] *= keep;
		}
		sums->looks[runnable]++;
		sums->siblings[runnable] += nr_runnable - runnable;
	}
}

double company_of(const struct look *look)
{
	const struct company *sums = &look->company;

	if (look->nr_looks < LEAST_LOOKS || fmin(sums->looks[false], sums->looks[true]) < 0.5)
		return 0;
	return sums->siblings[true] / sums->looks[true] -
	       sums->siblings[false] / sums->looks[false];
}

bool company_is_kept_by(const struct snapshot_thread *thread)
{
	return thread->company >= LEAST_COMPANY;
}

/*
 * The variance of the number of a VM's runnable vCPUs is the sum of each one's own variance times
 * one plus its company. The gang gets the correlation that accounts for it.
 */
struct vcpu_gang company_gang(const struct snapshot_vm *vm)
{
	double covariance = 0, variance = 0, correlation;
	unsigned int nr = 0;

	array_for_each(thread, vm->threads, vm->nr_threads) {
		const double own = fmax(thread->demand * (1 - thread->demand), 0);

		covariance += own * thread->company;
		variance += company_is_kept_by(thread) ? own : 0;
		nr += company_is_kept_by(thread);
	}
	correlation = nr > 1 && variance > 0 ? covariance / variance / (nr - 1) : 0;
	if (correlation < LEAST_CORRELATION)
		return (struct vcpu_gang){ 0 };
	return (struct vcpu_gang){ nr, fmin(correlation, 1) };
}
