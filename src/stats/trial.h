/* SPDX-License-Identifier: GPL-2.0-only */
/* A trial, and what may be concluded from it for the host as a whole. */
#pragma once

#include "stats/speed.h"

/* Why the verdict is what it is. */
enum ground {
	GROUND_BALANCE,
	GROUND_TOO_SHORT,
	GROUND_GRAVE_LOSS,
	GROUND_PROBE,
	NR_GROUNDS,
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

	/* From trial_judge(). */
	size_t nr_weighed;	 /* VMs in the balance */
	struct interval balance; /* their mean gain, without what is excused */
	enum verdict verdict;
	enum ground ground;
};

/* Finds or adds a VM. NULL without memory. */
struct trial_vm *trial_vm(struct trial *trial, const struct snapshot_vm *vm);

void trial_judge(struct trial *trial);

/* How the governors may have biased the result, or NULL. */
const char *trial_bias(const struct trial *trial);

void trial_free(struct trial *trial);
