// SPDX-License-Identifier: GPL-2.0-only
/* Times OpenBLAS as it solves a random dense system, as Linpack does. Prints operations a second.
 */
#include "program.h"

#include <dlfcn.h>
#include <math.h>

#define USAGE "linpack [--order N] [--seconds S]"
/* The lab runs no package scripts, so Debian's alternatives are not set up. */
#define LIBRARY "/usr/lib/x86_64-linux-gnu/openblas-openmp/libopenblas.so.0"

/* Not dgesv, for which OpenBLAS uses one thread below an order of 10,000. */
static void (*dgetrf)(const int *nr_rows, const int *nr_columns, double *matrix, const int *stride,
		      int *pivots, int *ret_info);
static void (*dgetrs)(const char *transposed, const int *order, const int *nr_sides,
		      const double *matrix, const int *stride, const int *pivots, double *sides,
		      const int *side_stride, int *ret_info);

/* The last column is the sum of the others, so the solution is all ones. */
static double *random_system(size_t order)
{
	double *system = zalloc(order * (order + 1), sizeof(*system));

	for (size_t i = 0; i < order * order; i++) {
		system[i] = drand48() - 0.5;
		system[order * order + i % order] += system[i];
	}
	return system;
}

static void solve(int order, double *system, int *pivots)
{
	double *solution = system + (size_t)order * (size_t)order;
	const int one = 1;
	int info;

	dgetrf(&order, &order, system, &order, pivots, &info);
	if (!info)
		dgetrs("N", &order, &one, system, &order, pivots, solution, &order, &info);
	if (info || !(fabs(solution[0] - 1) < 1e-6))
		errx(EXIT_FAILURE, "the solution is wrong");
}

int main(int argc, char **argv)
{
	double order = 200, seconds = 2, solved = 0, start_s;
	const struct knob knobs[] = { { "order", &order }, { "seconds", &seconds }, { 0 } };
	void *library = dlopen(LIBRARY, RTLD_LAZY);
	double *system, *copy;
	size_t bytes;
	int *pivots;

	argc = parse_knobs(argv, knobs, USAGE);
	if (argc || order < 1 || order > 40000)
		errx(EXIT_USAGE, "usage: " USAGE);
	if (!library || !(dgetrf = dlsym(library, "dgetrf_")) ||
	    !(dgetrs = dlsym(library, "dgetrs_")))
		errx(EXIT_FAILURE, "%s", dlerror());
	order = floor(order);
	bytes = (size_t)(order * (order + 1)) * sizeof(*system);
	system = random_system((size_t)order);
	copy = zalloc(1, bytes);
	pivots = zalloc((size_t)order, sizeof(*pivots));

	start_s = now_s();
	do {
		solve((int)order, memcpy(copy, system, bytes), pivots);
		solved++;
	} while (now_s() - start_s < seconds);
	printf("rate=%f\n", solved * order * order * (order * 2 / 3 + 2) / (now_s() - start_s));
	free(pivots);
	free(copy);
	free(system);
	return 0;
}
