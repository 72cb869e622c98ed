// SPDX-License-Identifier: GPL-2.0-only
#include "stats/trial.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* Of any false verdict in the whole trial. */
#define RISK 0.05

struct criterion {
	int sign;	 /* of a change for the better */
	double absolute; /* a change is negligible below this, */
	double relative; /* or below this part of the default's figure */
};

static const struct criterion criteria[NR_TRIAL_FIGURES] = {
	[TRIAL_WAIT] = { -1, 0.01, 0.05 }, [TRIAL_TAIL] = { -1, 0.1, 0.1 },
	[TRIAL_STACKED] = { -1, 0.05, 0 }, [TRIAL_SPINS] = { -1, 100, 0.1 },
	[TRIAL_CPUS] = { 1, 0.05, 0.1 },   [TRIAL_TOGETHER] = { 1, 0.1, 0 },
};

void series_put(struct series *series, enum trial_side side, unsigned int pair,
		struct figure figure)
{
	series->values[side][pair] = figure.value;
	series->known[side][pair] = !figure.why_not;
	series->why_not = figure.why_not ?: series->why_not;
}

struct trial_vm *trial_vm(struct trial *trial, const struct snapshot_vm *vm)
{
	struct trial_vm added = { .pid = vm->pid,
				  .start_ticks = vm->start_ticks,
				  .nr_vcpus = vm->nr_vcpus };

	array_for_each(known, trial->vms, trial->nr_vms)
		if (known->pid == vm->pid && known->start_ticks == vm->start_ticks)
			return known;
	text_copy(added.name, sizeof(added.name), vm->identity.name);
	return ARRAY_APPEND(trial->vms, trial->nr_vms, added) ? NULL
							      : &trial->vms[trial->nr_vms - 1];
}

static bool has_pair(const struct series *series, unsigned int pair)
{
	return series->known[SIDE_DEFAULT][pair] && series->known[SIDE_KVMSCHED][pair];
}

static void judge_series(struct series *series, unsigned int nr_pairs, struct criterion criterion,
			 double risk)
{
	double sides[NR_SIDES][TRIAL_MAX_PAIRS], changes[TRIAL_MAX_PAIRS], negligible;
	unsigned int nr = 0;

	for (unsigned int pair = 0; pair < nr_pairs; pair++) {
		if (!has_pair(series, pair))
			continue;
		for (int side = 0; side < NR_SIDES; side++)
			sides[side][nr] = series->values[side][pair];
		changes[nr] = sides[SIDE_KVMSCHED][nr] - sides[SIDE_DEFAULT][nr];
		nr++;
	}
	series->nr_pairs = nr;
	series->verdict = VERDICT_NO_DIFFERENCE;
	if (nr < 2)
		return;
	for (int side = 0; side < NR_SIDES; side++)
		series->sides[side] = interval_of_mean(sides[side], nr, RISK);
	series->change = interval_of_mean(changes, nr, risk);

	negligible = fmax(criterion.absolute,
			  criterion.relative * fabs(series->sides[SIDE_DEFAULT].mean));
	if (nr >= TRIAL_PAIRS_FOR_VERDICT &&
	    (series->change.low > negligible || series->change.high < -negligible))
		series->verdict =
			criterion.sign * series->change.mean > 0 ? VERDICT_BETTER : VERDICT_WORSE;
}

/* The risk is shared out, or a host with many VMs would always show something. */
static double risk_of_each(const struct trial *trial)
{
	return RISK / (1 + trial->has_probe) / (double)greater(NR_TRIAL_FIGURES * trial->nr_vms, 1);
}

/* Its vCPUs hardly ever sleep, so how long each wait lasts is nothing to it. */
static bool is_always_busy(const struct trial_vm *vm)
{
	return vm->series[TRIAL_WAIT].sides[SIDE_DEFAULT].mean +
		       vm->series[TRIAL_CPUS].sides[SIDE_DEFAULT].mean /
			       (double)greater(vm->nr_vcpus, 1) >
	       0.95;
}

/* kvmsched's mean over the default's, or 1 if that is unknown. */
static double ratio_of(const struct trial_vm *vm, enum trial_figure id)
{
	const struct interval *sides = vm->series[id].sides;

	return sides[SIDE_DEFAULT].mean > 0 ? sides[SIDE_KVMSCHED].mean / sides[SIDE_DEFAULT].mean
					    : 1;
}

/*
 * It did not want the CPU time that it has lost, or had spun it away. Waits and spins fall in
 * step with CPU time by themselves, so they must fall further.
 */
static bool needs_less(const struct trial_vm *vm)
{
	const struct series *wait = &vm->series[TRIAL_WAIT];
	const double cpus = ratio_of(vm, TRIAL_CPUS);

	if (wait->nr_pairs >= TRIAL_PAIRS_FOR_VERDICT && ratio_of(vm, TRIAL_WAIT) < cpus)
		return true;
	return vm->series[TRIAL_SPINS].verdict == VERDICT_BETTER &&
	       ratio_of(vm, TRIAL_SPINS) < cpus / 2 &&
	       (vm->series[TRIAL_TOGETHER].nr_pairs < 2 ||
		cpus * ratio_of(vm, TRIAL_TOGETHER) >= 1);
}

static void conclude(struct trial_vm *vm, enum trial_figure id, enum verdict verdict)
{
	if (!vm->verdict && vm->series[id].verdict == verdict) {
		vm->verdict = verdict;
		vm->reason = id;
	}
}

/*
 * What bears on a guest's work comes before how it waits. More CPU time may be more spinning, and
 * is no gain. vCPUs that run together wait
 * together, and so may wait more although they get more done.
 */
static void judge_vm(struct trial_vm *vm, unsigned int nr_pairs, double risk)
{
	struct series *cpus = &vm->series[TRIAL_CPUS];

	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		judge_series(&vm->series[id], nr_pairs, criteria[id], risk);
	if (cpus->verdict == VERDICT_BETTER || needs_less(vm))
		cpus->verdict = VERDICT_NO_DIFFERENCE;
	if (is_always_busy(vm))
		vm->series[TRIAL_TAIL].verdict = VERDICT_NO_DIFFERENCE;
	vm->verdict = VERDICT_NO_DIFFERENCE;
	conclude(vm, TRIAL_CPUS, VERDICT_WORSE);
	conclude(vm, TRIAL_TOGETHER, VERDICT_WORSE);
	conclude(vm, TRIAL_TOGETHER, VERDICT_BETTER);
	for (int verdict = VERDICT_WORSE; verdict >= VERDICT_BETTER; verdict--)
		for (int id = 0; id < NR_TRIAL_FIGURES; id++)
			conclude(vm, id, verdict);
}

/* A loss outranks a gain. */
void trial_judge(struct trial *trial)
{
	const struct criterion of_probe = { trial->probe_higher_is_better ? 1 : -1, 0, 0.01 };
	const double risk = risk_of_each(trial);

	trial->verdict = VERDICT_NO_DIFFERENCE;
	array_for_each(vm, trial->vms, trial->nr_vms) {
		judge_vm(vm, trial->nr_pairs, risk);
		trial->verdict = greater(trial->verdict, vm->verdict);
	}
	/* The operator's figure is what matters; ours only stand in for it. */
	judge_series(&trial->probe, trial->nr_pairs, of_probe, RISK / 2);
	trial->verdict = trial->probe.verdict ?: trial->verdict;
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
