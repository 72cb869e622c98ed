// SPDX-License-Identifier: GPL-2.0-only
/*
 * The verdict rests on the balance, which is the mean gain of all VMs in each pair of periods. That
 * is one figure however many VMs there are, so their noise cancels and does not add up.
 *
 * A longer trial must not reverse a verdict. So whatever depends on how much has been proved, such
 * as an excuse or a grave loss, can only withhold the verdict that the balance points to.
 */
#include "stats/trial.h"

#include <math.h>
#include <string.h>

#include "base/array.h"

/* Of a false verdict on the balance, on the probe, and on any of the VMs. */
#define RISK 0.01
/* No VM counts for more than twice or half its speed, or one could outvote a crowd. */
#define MOST_GAIN M_LN2
/* The balance is negligible below the first, or if the gains add up to less than the second. */
#define NEGLIGIBLE_MEAN 0.005
#define NEGLIGIBLE_SUM 0.05
#define NEGLIGIBLE_OF_PROBE 0.01

struct trial_vm *trial_vm(struct trial *trial, const struct snapshot_vm *vm)
{
	struct trial_vm added = { .pid = vm->pid,
				  .start_ticks = vm->start_ticks,
				  .nr_vcpus = vm->nr_vcpus };

	array_for_each(known, trial->vms, trial->nr_vms)
		if (known->pid == vm->pid && known->start_ticks == vm->start_ticks)
			return known;
	added.identity = vm->identity;
	return ARRAY_APPEND(trial->vms, trial->nr_vms, added) ? NULL
							      : &trial->vms[trial->nr_vms - 1];
}

static bool is_weighed(const struct trial_vm *vm)
{
	return vm->outcome != OUTCOME_UNKNOWN && !vm->is_spare;
}

/*
 * Excusing losses that are mere noise would turn noise into a gain. So a strict balance also leaves
 * out their mirror image, which is the gains beyond a fair share that have not been shown.
 */
static struct interval balance_of(const struct trial *trial, bool is_strict)
{
	double means[TRIAL_MAX_PAIRS] = { 0 };

	array_for_each(vm, trial->vms, trial->nr_vms) {
		const bool is_doubted = is_strict && vm->outcome == OUTCOME_NOT_SHOWN;
		const double excused = vm->excused - (is_doubted ? vm->windfall : 0);

		for (unsigned int pair = 0; is_weighed(vm) && pair < trial->nr_pairs; pair++)
			if (series_has_pair(&vm->series[TRIAL_SERVED], pair))
				means[pair] += fmax(-MOST_GAIN,
						    fmin(vm->gains[pair] + excused, MOST_GAIN)) /
					       (double)trial->nr_weighed;
	}
	return interval_within(interval_of_mean(means, trial->nr_pairs, RISK), -MOST_GAIN,
			       MOST_GAIN);
}

/* Each end of the interval comes from the balance that makes a verdict harder. */
static void weigh(struct trial *trial)
{
	const double negligible = fmax(NEGLIGIBLE_MEAN, NEGLIGIBLE_SUM / (double)trial->nr_weighed);
	const struct interval strict = balance_of(trial, true), lenient = balance_of(trial, false);
	bool may_be_grave = false, is_grave = false;

	array_for_each(vm, trial->vms, trial->nr_vms) {
		may_be_grave |= vm->is_grave;
		is_grave |= vm->is_grave && vm->outcome == OUTCOME_LOST;
	}
	trial->balance =
		(struct interval){ strict.mean, strict.low, fmax(strict.high, lenient.high) };
	if (trial->balance.high < -negligible) {
		trial->verdict = VERDICT_WORSE;
	} else if (is_grave && lenient.mean <= negligible) {
		trial->verdict = VERDICT_WORSE;
		trial->ground = GROUND_GRAVE_LOSS;
	} else if (trial->balance.low > negligible && may_be_grave) {
		trial->ground = GROUND_GRAVE_LOSS;
	} else if (trial->balance.low > negligible) {
		trial->verdict = VERDICT_BETTER;
	}
}

/* A probe that has given no negative figure is taken to measure a time or a rate. */
static double least_of_probe(const struct trial *trial)
{
	for (int side = 0; side < NR_SIDES; side++)
		array_for_each(value, trial->probe.values[side], trial->nr_pairs)
			if (*value < 0)
				return -INFINITY;
	return 0;
}

/* The operator's figure is what matters, and ours only stand in for it. */
static void heed_probe(struct trial *trial)
{
	const struct criterion criterion = { trial->probe_higher_is_better ? 1 : -1, 0,
					     NEGLIGIBLE_OF_PROBE, least_of_probe(trial), INFINITY };
	struct series *probe = &trial->probe;

	series_judge(probe, trial->nr_pairs, criterion, RISK);
	if (probe->verdict ||
	    (trial->verdict && probe->leaning && probe->leaning != trial->verdict)) {
		trial->verdict = probe->verdict;
		trial->ground = GROUND_PROBE;
	}
}

void trial_judge(struct trial *trial)
{
	trial->nr_weighed = 0;
	trial->verdict = VERDICT_NO_DIFFERENCE;
	trial->ground =
		trial->nr_pairs < TRIAL_PAIRS_FOR_VERDICT ? GROUND_TOO_SHORT : GROUND_BALANCE;
	array_for_each(vm, trial->vms, trial->nr_vms) {
		speed_judge(vm, trial->nr_pairs, RISK / (double)trial->nr_vms);
		trial->nr_weighed += is_weighed(vm);
	}
	if (trial->nr_weighed)
		weigh(trial);
	heed_probe(trial);
}

const char *trial_bias(const struct trial *trial)
{
	const char *names = trial->governors.text;

	if (trial->governors_changed)
		return "the CPU frequency governor changed during the trial, so its periods are "
		       "not alike";
	if (!trial->backend)
		return NULL;
	if (strstr(names, "schedutil") && !trial->by_affinity)
		return "the schedutil governor takes its clock speeds from the scheduler, so a "
		       "part of any difference may be clock speed; use the performance governor";
	if (strstr(names, "schedutil") || strstr(names, "ondemand") ||
	    strstr(names, "conservative") || strstr(names, "powersave"))
		return "the CPU frequency governor may follow each CPU's load, which kvmsched "
		       "moves, so a part of any difference may be clock speed; use the "
		       "performance governor";
	return NULL;
}

void trial_free(struct trial *trial)
{
	free(trial->vms);
	free(trial->run_options);
	free(trial->probe_options);
}
