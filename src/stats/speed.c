// SPDX-License-Identifier: GPL-2.0-only
#include "stats/speed.h"

#include <math.h>
#include <string.h>

/* Gains. No measurement chose these. */
#define NEGLIGIBLE_GAIN 0.02
#define GRAVE_GAIN log(2.0 / 3)
#define SHARE_SLACK 0.05 /* a VM that is so near to its fair share has that share */
#define TAIL_GAIN 0.1

/* A tail counts where the hunt would call a VM harmed by it, or the reverse. */
#define TAIL_FACTOR 2
#define TAIL_MS 4

/* A VM that wants so many CPUs may have a vCPU that never sleeps. */
#define BUSY_CPUS 0.9
/* Spins or wake-ups for each second of CPU time. A barrier that opens every 10 ms has as many. */
#define COUPLED_PER_CPU_S 50
#define COUPLED_PER_S 10 /* however little CPU time the VM uses */
/* The lab has had a guest do a fifth more work in less CPU time, with no more time together. */
#define MOST_GAIN_BY_SPINS 0.2
/* Shares and CPUs count as at least this, so that a starved VM has a finite loss. */
#define LEAST_FIGURE 0.01
/* Even vCPUs that never run together get some work done, each in its own turn. */
#define LEAST_TOGETHER 0.1

/* A figure with no upper bound here is in CPUs, and has that of its VM. */
static const struct criterion criteria[NR_TRIAL_FIGURES] = {
	[TRIAL_WAIT] = { -1, 0.01, 0.05, .most = 1 },
	[TRIAL_TAIL] = { -1, 0.1, 0.1, .most = INFINITY },
	[TRIAL_STACKED] = { -1, 0.05, 0, .most = 1 },
	[TRIAL_SPINS] = { -1, 100, 0.1, .most = INFINITY },
	[TRIAL_CPUS] = { 1, 0.05, 0.1, .most = 0 },
	[TRIAL_TOGETHER] = { 1, 0.1, 0, .most = 1 },
	[TRIAL_WAKEUPS] = { .most = INFINITY },
	[TRIAL_SERVED] = { 1, 0.02, 0, .most = 1 },
};

static double mean_of(const struct trial_vm *vm, enum trial_figure id, enum trial_side side)
{
	return vm->series[id].nr_pairs >= 2 ? vm->series[id].sides[side].mean : 0;
}

static double greater_mean(const struct trial_vm *vm, enum trial_figure id)
{
	return fmax(mean_of(vm, id, SIDE_DEFAULT), mean_of(vm, id, SIDE_KVMSCHED));
}

/* Either side may show it, since vCPUs that run together have no need to spin. */
static enum coupling coupling_of(const struct trial_vm *vm)
{
	const double enough = fmax(COUPLED_PER_CPU_S * greater_mean(vm, TRIAL_CPUS), COUPLED_PER_S);

	if (vm->nr_vcpus < 2)
		return COUPLING_NONE;
	if (greater_mean(vm, TRIAL_SPINS) >= enough)
		return COUPLING_SPINS;
	return greater_mean(vm, TRIAL_WAKEUPS) >= enough ? COUPLING_SLEEPS : COUPLING_NONE;
}

/* To a vCPU that never sleeps, the length of each wait is nothing. */
static bool is_light(const struct trial_vm *vm)
{
	return greater_mean(vm, TRIAL_WORK) < BUSY_CPUS * greater_mean(vm, TRIAL_SERVED);
}

static double log_ratio(const struct series *series, unsigned int pair, double least)
{
	if (!series_has_pair(series, pair))
		return 0;
	return log(fmax(series->values[SIDE_KVMSCHED][pair], least) /
		   fmax(series->values[SIDE_DEFAULT][pair], least));
}

static double median_of_three(double a, double b, double c)
{
	return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

/*
 * A guest that spins less for each second of CPU time does more work in that second. KVM does not
 * tell how much more, so this can cancel a small gain or loss, but never make one.
 */
static double doubted_by_spins(const struct trial_vm *vm, unsigned int pair, double gain)
{
	const double calmer = log_ratio(&vm->series[TRIAL_CPUS], pair, LEAST_FIGURE) -
			      log_ratio(&vm->series[TRIAL_SPINS], pair, COUPLED_PER_S);

	return median_of_three(
		0, gain, gain + median_of_three(-MOST_GAIN_BY_SPINS, calmer, MOST_GAIN_BY_SPINS));
}

/*
 * If each vCPU works alone, the guest advances as its vCPUs are served. If each needs all others at
 * every moment, it advances only while they run together. Coupled vCPUs lie between those bounds.
 * Those that sleep use CPU time only for work, which tells where. For those that spin, nothing
 * does.
 */
static double gain_by_company(const struct trial_vm *vm, unsigned int pair, double alone)
{
	const double in_step = alone + log_ratio(&vm->series[TRIAL_TOGETHER], pair, LEAST_TOGETHER);
	const double work = log_ratio(&vm->series[TRIAL_WORK], pair, LEAST_FIGURE);

	if (vm->coupling == COUPLING_SPINS)
		return doubted_by_spins(vm, pair, (alone + in_step) / 2) - alone;
	return vm->coupling == COUPLING_SLEEPS ? median_of_three(alone, in_step, work) - alone : 0;
}

static bool is_far_longer(double ms, double other_ms)
{
	return ms >= TAIL_FACTOR * other_ms && ms >= other_ms + TAIL_MS;
}

/* Waits that are rare but long add little steal. */
static double gain_by_tail(const struct trial_vm *vm, unsigned int pair)
{
	const struct series *tail = &vm->series[TRIAL_TAIL];
	const double usual = tail->values[SIDE_DEFAULT][pair],
		     ours = tail->values[SIDE_KVMSCHED][pair];

	if (!series_has_pair(tail, pair) || !is_light(vm))
		return 0;
	return TAIL_GAIN * (is_far_longer(usual, ours) - is_far_longer(ours, usual));
}

/* Fills in the VM's gains and their reason, and lists those of the pairs that measured it. */
static unsigned int find_gains(struct trial_vm *vm, unsigned int nr_pairs, double *measured)
{
	double by_serving = 0, by_company = 0, by_tail = 0, sign;
	unsigned int nr = 0;

	memset(vm->gains, 0, sizeof(vm->gains));
	for (unsigned int pair = 0; pair < nr_pairs; pair++) {
		const double serving = log_ratio(&vm->series[TRIAL_SERVED], pair, LEAST_FIGURE);
		const double company = gain_by_company(vm, pair, serving);
		const double tail = gain_by_tail(vm, pair);

		if (!series_has_pair(&vm->series[TRIAL_SERVED], pair))
			continue;
		measured[nr++] = vm->gains[pair] = serving + company + tail;
		by_serving += serving;
		by_company += company;
		by_tail += tail;
	}
	sign = copysign(1, by_serving + by_company + by_tail);
	if (sign * by_serving < fmax(sign * by_company, sign * by_tail))
		vm->reason = sign * by_company > sign * by_tail ? TRIAL_TOGETHER : TRIAL_TAIL;
	else if (sign < 0 && vm->series[TRIAL_CPUS].leaning == VERDICT_WORSE)
		vm->reason = TRIAL_CPUS;
	else
		vm->reason = TRIAL_WAIT;
	return nr;
}

/*
 * How much of its lead on one side a VM owes to CPU time beyond its fair share. That share rests on
 * estimates of what all VMs want, so the side that gives more counts.
 */
static double lead_beyond_share(const struct trial_vm *vm, enum trial_side side)
{
	const double lead = fmax(side == SIDE_KVMSCHED ? vm->gain.mean : -vm->gain.mean, 0);
	const double had = mean_of(vm, TRIAL_WORK, side), share = greater_mean(vm, TRIAL_FAIR);
	double beyond;

	if (share <= 0 || had <= share || had <= mean_of(vm, TRIAL_WORK, !side))
		return 0;
	beyond = log(had / share);
	return beyond >= NEGLIGIBLE_GAIN && lead < beyond + SHARE_SLACK ? lead : fmin(beyond, lead);
}

static enum vm_outcome outcome_of(const struct trial_vm *vm)
{
	if (vm->gain.low > NEGLIGIBLE_GAIN)
		return OUTCOME_GAINED;
	if (vm->gain.high >= -NEGLIGIBLE_GAIN)
		return OUTCOME_NOT_SHOWN;
	if (vm->excused >= -vm->gain.mean)
		return vm->is_spare ? OUTCOME_GAVE_WAY : OUTCOME_GAVE_BACK;
	return vm->gain.high + vm->excused < -NEGLIGIBLE_GAIN ? OUTCOME_LOST : OUTCOME_NOT_SHOWN;
}

static void judge_figures(struct trial_vm *vm, unsigned int nr_pairs, double risk)
{
	for (int id = 0; id < NR_TRIAL_FIGURES; id++) {
		struct criterion criterion = criteria[id];

		criterion.most = criterion.most ?: vm->most_cpus;
		series_judge(&vm->series[id], nr_pairs, criterion, risk);
	}
}

/* More CPU time may be more spinning or polling, and less of it may be less of those. */
static void drop_idle_verdicts(struct trial_vm *vm)
{
	if (vm->series[TRIAL_CPUS].verdict == VERDICT_BETTER || vm->gain.mean >= 0)
		vm->series[TRIAL_CPUS].verdict = VERDICT_NO_DIFFERENCE;
	if (!vm->coupling)
		vm->series[TRIAL_TOGETHER].verdict = VERDICT_NO_DIFFERENCE;
	if (!is_light(vm))
		vm->series[TRIAL_TAIL].verdict = VERDICT_NO_DIFFERENCE;
}

void speed_judge(struct trial_vm *vm, unsigned int nr_pairs, double risk)
{
	const double most_gain = -log(LEAST_FIGURE);
	double gains[TRIAL_MAX_PAIRS];
	unsigned int nr;

	judge_figures(vm, nr_pairs, risk / NR_TRIAL_FIGURES);
	vm->coupling = coupling_of(vm);
	nr = find_gains(vm, nr_pairs, gains);
	vm->gain =
		nr < 2 ? (struct interval){ 0 }
		       : interval_within(interval_of_mean(gains, nr, risk), -most_gain, most_gain);
	vm->excused = vm->is_spare ? fmax(-vm->gain.mean, 0) : lead_beyond_share(vm, SIDE_DEFAULT);
	vm->windfall = lead_beyond_share(vm, SIDE_KVMSCHED);
	vm->outcome = nr < TRIAL_PAIRS_FOR_VERDICT ? OUTCOME_UNKNOWN : outcome_of(vm);
	vm->is_grave = vm->outcome != OUTCOME_UNKNOWN &&
		       vm->gain.mean + vm->excused <= GRAVE_GAIN &&
		       interval_of_mean(gains, nr, USUAL_RISK).high < 0;
	drop_idle_verdicts(vm);
}
