/* SPDX-License-Identifier: GPL-2.0-only */
/* Means, and how far they can be trusted. */
#pragma once

#include <stddef.h>

struct interval {
	double mean, low, high;
};

/* Student's two-sided critical value: the chance of going past it is risk. */
double interval_critical_t(unsigned int freedom, double risk);

/* Of at least two values. It misses the true mean with the chance risk. */
struct interval interval_of_mean(const double *values, size_t nr, double risk);

/* Cuts off the ends that are impossible. The mean stays as it is, and inside. */
struct interval interval_within(struct interval interval, double least, double most);
