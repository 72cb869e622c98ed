/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What one VM got out of a trial. Its figures are reduced to one, its speed: how fast the work of
 * its guest advances, as far as the host can tell. That is throughput to a busy guest, and response
 * time to a light one.
 *
 * A gain is the logarithm of kvmsched's speed over the default's. Gains can thus be added, and the
 * two sides of a trial can change places without changing anything but the sign.
 */
#pragma once

#include "stats/paired.h"
#include "stats/vm.h"

enum trial_figure {
	TRIAL_WAIT,    /* the mean vCPU's share of time, for a CPU or a quota */
	TRIAL_TAIL,    /* milliseconds */
	TRIAL_STACKED, /* the worst vCPU's share of looks */
	TRIAL_SPINS,   /* a second */
	TRIAL_CPUS,
	TRIAL_TOGETHER, /* the part of its run time in which no sibling waited */
	TRIAL_WAKEUPS,	/* of one vCPU by another, a second */
	TRIAL_SERVED,	/* the part of the CPU time that its vCPUs wanted which they got */
	TRIAL_WORK,	/* in CPUs: TRIAL_CPUS without the polling of halted vCPUs */
	TRIAL_FAIR,	/* in CPUs: what the weights give it, up to what it wants */
	NR_TRIAL_FIGURES,
};

/* How a VM has shown that its vCPUs wait for each other. */
enum coupling {
	COUPLING_NONE,
	COUPLING_SPINS,
	COUPLING_SLEEPS,
	NR_COUPLINGS,
};

enum vm_outcome {
	OUTCOME_UNKNOWN, /* it was measured in too few pairs */
	OUTCOME_NOT_SHOWN,
	OUTCOME_GAINED,
	OUTCOME_GAVE_BACK, /* it lost only what it had beyond its fair share */
	OUTCOME_GAVE_WAY,  /* it lost, and is spare */
	OUTCOME_LOST,
	NR_OUTCOMES,
};

struct trial_vm {
	pid_t pid;
	uint64_t start_ticks;
	struct vm_identity identity;
	size_t nr_vcpus;
	double most_cpus;	  /* that its threads could use */
	bool is_spare, has_limit; /* by its settings, in any of kvmsched's periods */
	struct series series[NR_TRIAL_FIGURES];

	/* From speed_judge(). */
	enum coupling coupling;
	double gains[TRIAL_MAX_PAIRS]; /* 0 for a pair in which it was not measured */
	struct interval gain;	       /* wide enough for the number of VMs */
	double excused;		       /* of its mean loss, what is no harm */
	double windfall;	       /* of its mean gain, what lies beyond its fair share */
	enum vm_outcome outcome;
	bool is_grave;		  /* its loss; that takes less proof than OUTCOME_LOST does */
	enum trial_figure reason; /* for the outcome */
};

/* @risk is the chance of a false outcome for this VM. */
void speed_judge(struct trial_vm *vm, unsigned int nr_pairs, double risk);

static inline enum verdict speed_verdict(const struct trial_vm *vm)
{
	return vm->outcome == OUTCOME_GAINED ? VERDICT_BETTER
	       : vm->outcome == OUTCOME_LOST ? VERDICT_WORSE
					     : VERDICT_NO_DIFFERENCE;
}
