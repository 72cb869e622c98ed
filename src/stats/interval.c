// SPDX-License-Identifier: GPL-2.0-only
#include "stats/interval.h"

#include <math.h>

/* The chance that |t| stays below sqrt(freedom) * tan(angle), which is a finite series. */
static double coverage(unsigned int freedom, double angle)
{
	const unsigned int odd = freedom % 2;
	const double cosine = cos(angle);
	double term = odd ? cosine : 1, sum = 0;

	for (unsigned int power = odd; power + 2 <= freedom; power += 2) {
		sum += term;
		term *= cosine * cosine * (power + 1) / (power + 2);
	}
	return odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double interval_critical_t(unsigned int freedom, double risk)
{
	double low = 0, high = M_PI_2;

	for (int i = 0; i < 50; i++) {
		const double angle = (low + high) / 2;

		if (coverage(freedom, angle) < 1 - risk)
			low = angle;
		else
			high = angle;
	}
	return sqrt(freedom) * tan(high);
}

struct interval interval_of_mean(const double *values, size_t nr, double risk)
{
	double mean = 0, squares = 0, margin;

	for (size_t i = 0; i < nr; i++)
		mean += values[i] / (double)nr;
	for (size_t i = 0; i < nr; i++)
		squares += (values[i] - mean) * (values[i] - mean);
	margin = interval_critical_t(nr - 1, risk) * sqrt(squares / (double)(nr * (nr - 1)));
	return (struct interval){ mean, mean - margin, mean + margin };
}

struct interval interval_within(struct interval interval, double least, double most)
{
	return (struct interval){ interval.mean, fmin(fmax(interval.low, least), interval.mean),
				  fmax(fmin(interval.high, most), interval.mean) };
}
