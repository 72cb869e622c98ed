/* SPDX-License-Identifier: GPL-2.0-only */
/* The samples of a trial, in pairs of neighbouring periods, and what may be concluded from them. */
#pragma once

#include "stats/interval.h"
#include "stats/vm.h"

#define TRIAL_MIN_PAIRS 6
#define TRIAL_MAX_PAIRS 30
/* A few samples may agree by chance, and then show no spread at all. */
#define TRIAL_PAIRS_FOR_VERDICT 5

enum trial_side {
	SIDE_DEFAULT,
	SIDE_KVMSCHED,
	NR_SIDES,
};

enum trial_figure {
	TRIAL_WAIT,    /* the mean vCPU's share of time, for a CPU or a quota */
	TRIAL_TAIL,    /* milliseconds */
	TRIAL_STACKED, /* the worst vCPU's share of looks */
	TRIAL_SPINS,   /* a second */
	TRIAL_CPUS,
	TRIAL_TOGETHER, /* the part of its run time in which no sibling waited */
	NR_TRIAL_FIGURES,
};

enum verdict {
	VERDICT_NO_DIFFERENCE,
	VERDICT_BETTER,
	VERDICT_WORSE,
	NR_VERDICTS,
};

/* It starts zeroed. */
struct series {
	double values[NR_SIDES][TRIAL_MAX_PAIRS];
	bool known[NR_SIDES][TRIAL_MAX_PAIRS];
	const char *why_not; /* of the last value that was unavailable */

	/* From trial_judge(). The intervals take two pairs. */
	unsigned int nr_pairs;
	struct interval sides[NR_SIDES];
	struct interval change; /* wide enough for the number of comparisons */
	enum verdict verdict;
};

struct trial_vm {
	pid_t pid;
	uint64_t start_ticks;
	char name[VM_NAME_SIZE];
	struct series series[NR_TRIAL_FIGURES];
	size_t nr_vcpus;
	enum verdict verdict;
	enum trial_figure reason; /* for that */
};

struct governors {
	char text[96]; /* each name once, with spaces between; empty if the kernel has none */
};

struct trial {
	const char *backend; /* NULL if both sides are the default scheduler */
	bool by_affinity;
	bool has_systemd;
	bool has_failed; /* the scheduler, in the last period */
	unsigned int nr_planned;
	unsigned int nr_pairs;	 /* that are complete */
	unsigned int period_ms;	 /* their mean */
	unsigned int longer_min; /* a duration that may show more */
	/* As words for a shell, each after a blank; or NULL. */
	char *run_options, *probe_options;
	struct governors governors;
	bool governors_changed;

	struct trial_vm *vms;
	size_t nr_vms;
	bool has_probe;
	bool probe_higher_is_better;
	char probe_unit[32];
	struct series probe;

	enum verdict verdict;
};

void series_put(struct series *series, enum trial_side side, unsigned int pair,
		struct figure figure);

/* Finds or adds a VM. NULL without memory. */
struct trial_vm *trial_vm(struct trial *trial, const struct snapshot_vm *vm);

void trial_judge(struct trial *trial);

/* How the governors may have biased the result, or NULL. */
const char *trial_bias(const struct trial *trial);

void trial_free(struct trial *trial);
