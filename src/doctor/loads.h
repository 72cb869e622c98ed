/* SPDX-License-Identifier: GPL-2.0-only */
/* How good a place each CPU would be for a busy thread, as the model stands. */
#pragma once

#include "doctor/model.h"

/* A CPU with more on it than this is no refuge. */
#define BUSY_CPU 0.9
/* For a move that nothing forces. */
#define QUIET_CPU 0.3
/* Of a CPU's speed. Less is neither reported nor worth a move. */
#define LEAST_HANDICAP 0.1

struct loads {
	double of[CPU_SETSIZE];
	/* The part of a fast, idle core's speed that a thread would lack there. */
	double handicap[CPU_SETSIZE];
	cpu_set_t beside_busy; /* on a core whose other threads are in use */
	cpu_set_t beside_pins; /* where the thread would slow the busy, pinned vCPU of a third VM */
};

/* As the CPUs would be without a runner, which may be NULL. */
void loads_measure(const struct model *model, const struct runner *without, struct loads *loads);

/* Takes the best CPU out of @options. Returns -1 if none has a load below @limit. */
int loads_take_best(const struct loads *loads, cpu_set_t *options, double limit);

/* The CPUs that are quiet and have no handicap. */
cpu_set_t loads_free_cpus(const struct model *model, const struct loads *loads);

/* The part of its rated clock that a CPU lacks; 0 if that is within what healthy CPUs do. */
double loads_clock_deficit(const struct snapshot_cpu *cpu);
