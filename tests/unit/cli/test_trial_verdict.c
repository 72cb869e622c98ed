// SPDX-License-Identifier: GPL-2.0-only
/* From the figures of made-up hosts to a trial's verdict and its report. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "fixture.h"
#include "report/trial.h"

#define ONE_MINUTE 6 /* in pairs */
#define FIVE_MINUTES 15
#define NR_TRIALS 100

/* Each figure is given under the default, and then under kvmsched. */
struct guest {
	const char *name;
	unsigned int nr_vcpus;
	double steal[NR_SIDES];
	double cpus[NR_SIDES]; /* if it is left out, all vCPUs are busy */
	double fair;	       /* if it is left out, the VM never has more than that share */
	double tail_ms[NR_SIDES], together[NR_SIDES], spins[NR_SIDES], wakeups[NR_SIDES];
	bool is_spare;
	double noise; /* the standard deviation of its steal */
};

static double gaussian(void)
{
	return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

static void add_period(struct trial_vm *vm, const struct guest *guest, int side, unsigned int pair)
{
	const double steal = fmin(fmax(guest->steal[side] + guest->noise * gaussian(), 0), 1);
	const double cpus = guest->cpus[side] ?: (double)vm->nr_vcpus * (1 - steal);
	const double figures[NR_TRIAL_FIGURES] = {
		[TRIAL_WAIT] = steal,
		[TRIAL_SERVED] = 1 - steal,
		[TRIAL_CPUS] = cpus,
		[TRIAL_WORK] = cpus,
		[TRIAL_FAIR] = guest->fair ?: vm->most_cpus,
		[TRIAL_TAIL] = guest->tail_ms[side],
		[TRIAL_TOGETHER] = guest->together[side],
		[TRIAL_SPINS] = guest->spins[side],
		[TRIAL_WAKEUPS] = guest->wakeups[side],
		[TRIAL_STACKED] = pair > 0,
	};

	for (int id = 0; id < NR_TRIAL_FIGURES; id++)
		series_put(&vm->series[id], side, pair, figure_of(figures[id]));
}

static void add_guests(struct trial *trial, unsigned int count, struct guest guest)
{
	while (count--) {
		struct snapshot_vm found = { .pid = (pid_t)trial->nr_vms + 1,
					     .nr_vcpus = guest.nr_vcpus ?: 1 };
		struct trial_vm *vm;

		snprintf(found.identity.name, sizeof(found.identity.name), "%s",
			 guest.name ?: "vm");
		vm = trial_vm(trial, &found);
		vm->most_cpus = (double)vm->nr_vcpus;
		vm->is_spare = guest.is_spare;
		for (unsigned int n = 0; n < NR_SIDES * trial->nr_pairs; n++)
			add_period(vm, &guest, (int)(n % NR_SIDES), n / NR_SIDES);
	}
}

#define TRIAL(name, pairs) \
	AUTO(trial_free) struct trial name = { .backend = "scx", .nr_pairs = (pairs) }
#define add(trial, count, ...) add_guests(trial, count, (struct guest){ __VA_ARGS__ })

static enum verdict verdict_of(struct trial *trial)
{
	trial_judge(trial);
	return trial->verdict;
}

static char *text_of(const struct trial *trial)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_int_equal(report_trial_text(trial, out), 0);
	fclose(out);
	return text;
}

static enum vm_outcome outcome_of(struct guest guest)
{
	TRIAL(trial, ONE_MINUTE);

	add_guests(&trial, 1, guest);
	trial_judge(&trial);
	return trial.vms[0].outcome;
}

#define assert_outcome(outcome, ...) \
	assert_int_equal(outcome_of((struct guest){ __VA_ARGS__ }), outcome)

static void time_together_counts_only_for_vcpus_that_wait_for_each_other(void **state)
{
	struct guest guest = { .nr_vcpus = 4, .steal = { 0.4, 0.45 }, .together = { 0.2, 0.95 } };

	assert_int_equal(outcome_of(guest), OUTCOME_LOST);
	guest.spins[SIDE_DEFAULT] = 10;
	assert_int_equal(outcome_of(guest), OUTCOME_LOST);
	guest.spins[SIDE_DEFAULT] = 5000;
	assert_int_equal(outcome_of(guest), OUTCOME_GAINED);
	/* It may have spun away the little CPU time that it lost. */
	assert_outcome(OUTCOME_NOT_SHOWN, .nr_vcpus = 3, .steal = { 0.41, 0.45 },
		       .spins = { 1150, 755 });
	/* Running together does not make up for any loss of CPU time. */
	assert_outcome(OUTCOME_LOST, .nr_vcpus = 4, .steal = { 0.1, 0.73 }, .spins = { 1000, 10 },
		       .together = { 0.2, 0.95 });
}

static void vcpus_that_sleep_for_each_other_are_judged_by_their_work(void **state)
{
	struct guest guest = { .nr_vcpus = 4,
			       .steal = { 0.3, 0.4 },
			       .cpus = { 1.5, 2.2 },
			       .together = { 0.3, 0.95 },
			       .wakeups = { 900, 1300 } };

	assert_int_equal(outcome_of(guest), OUTCOME_GAINED);
	assert_outcome(OUTCOME_GAINED, .nr_vcpus = 2, .steal = { 0.6, 0.7 }, .cpus = { 0.3, 0.4 },
		       .together = { 0.3, 0.95 }, .wakeups = { 30, 40 });
	guest.cpus[SIDE_KVMSCHED] = 1.5;
	assert_int_equal(outcome_of(guest), OUTCOME_NOT_SHOWN);
	guest.cpus[SIDE_KVMSCHED] = 1.3;
	assert_int_equal(outcome_of(guest), OUTCOME_LOST);
}

static void a_light_vm_is_judged_by_its_steal_and_by_a_far_longer_tail(void **state)
{
	assert_outcome(OUTCOME_GAINED, .steal = { 0.3, 0.2 }, .cpus = { 0.2, 0.2 },
		       .tail_ms = { 3.4, 4.9 });
	/* It polls less, and so uses less CPU time. */
	assert_outcome(OUTCOME_GAINED, .steal = { 0.25, 0.03 }, .cpus = { 0.6, 0.4 });
	assert_outcome(OUTCOME_LOST, .steal = { 0.01, 0.02 }, .cpus = { 0.1, 0.1 },
		       .tail_ms = { 1, 20 });
	assert_outcome(OUTCOME_NOT_SHOWN, .steal = { 0.5, 0.5 }, .tail_ms = { 1, 20 });
}

static void giving_back_or_giving_way_is_no_harm(void **state)
{
	TRIAL(trial, ONE_MINUTE);
	AUTO_FREE char *text = NULL;

	assert_outcome(OUTCOME_LOST, .nr_vcpus = 4, .steal = { 0.2, 0.7 }, .fair = 2);
	assert_outcome(OUTCOME_LOST, .nr_vcpus = 4, .steal = { 0.5, 0.6 }, .fair = 2);
	add(&trial, 1, "ci", 8, .steal = { 0.2, 0.6 }, .fair = 3.2);
	add(&trial, 1, "batch", 8, .steal = { 0.2, 0.99 }, .is_spare = true);
	assert_int_equal(verdict_of(&trial), VERDICT_NO_DIFFERENCE);
	add(&trial, 1, "web", .steal = { 0.2, 0.1 });
	assert_int_equal(verdict_of(&trial), VERDICT_BETTER);
	text = text_of(&trial);
	assert_contains(text, "6.40 ->  3.20    -50%  gave back: its fair share is 3.20\n");
	assert_contains(text, "Gave back: ci (-50%)\nGave way:  batch (-99%)\nNext:");
}

static void the_verdict_weighs_how_many_and_how_much(void **state)
{
	TRIAL(trial, FIVE_MINUTES);

	add(&trial, 170, .steal = { 0.05, 0.05 });
	add(&trial, 1, .steal = { 0.1, 0.2 });
	assert_int_equal(verdict_of(&trial), VERDICT_NO_DIFFERENCE);
	add(&trial, 10, .steal = { 0.3, 0.1 });
	assert_int_equal(verdict_of(&trial), VERDICT_BETTER);
	add(&trial, 19, .steal = { 0.1, 0.3 });
	assert_int_equal(verdict_of(&trial), VERDICT_WORSE);
	trial.nr_pairs = TRIAL_PAIRS_FOR_VERDICT - 1;
	assert_int_equal(verdict_of(&trial), VERDICT_NO_DIFFERENCE);
}

static void one_huge_gain_does_not_outvote_a_crowd(void **state)
{
	TRIAL(trial, ONE_MINUTE);

	add(&trial, 1, .steal = { 0.98, 0 });
	add(&trial, 10, .steal = { 0, 0.15 });
	assert_int_equal(verdict_of(&trial), VERDICT_WORSE);
}

static void a_grave_loss_is_never_hidden(void **state)
{
	TRIAL(trial, FIVE_MINUTES);
	AUTO_FREE char *text = NULL;
	size_t nr_lines = 0;

	add(&trial, 1, "victim", .steal = { 0, 0.6 });
	add(&trial, 149, .steal = { 0.1, 0.1 });
	assert_int_equal(verdict_of(&trial), VERDICT_WORSE);
	add(&trial, 50, .steal = { 0.5, 0.1 });
	assert_int_equal(verdict_of(&trial), VERDICT_NO_DIFFERENCE);
	text = text_of(&trial);
	assert_contains(text, "-60%  lost gravely\n\nVerdict: no difference shown\nThe VMs gained");
	assert_contains(text, "and 45 more\n");
	assert_contains(text, "Grave:     victim lost 60% of its speed\n");
	for (char *rest = text, *line; (line = strsep(&rest, "\n")); nr_lines++)
		assert_in_range(strlen(line), 0, 100);
	assert_in_range(nr_lines, trial.nr_vms, trial.nr_vms + 20);
}

/* Half of these VMs are above their fair shares on either side, by chance. */
static void like_sides_show_no_difference_however_many_vms(void **state)
{
	static const unsigned int sizes[] = { 1, 10, 200 };

	srand48(1);
	array_for_each(size, sizes, ARRAY_SIZE(sizes)) {
		unsigned int nr_false = 0;

		for (int n = 0; n < NR_TRIALS; n++) {
			TRIAL(trial, n % 2 ? ONE_MINUTE : FIVE_MINUTES);

			add(&trial, *size, .steal = { 0.5, 0.5 }, .fair = 0.5, .noise = 0.15);
			nr_false += verdict_of(&trial) != VERDICT_NO_DIFFERENCE;
		}
		assert_in_range(nr_false, 0, NR_TRIALS / 50);
	}
}

static enum verdict verdict_on_random_host(long seed, unsigned int nr_pairs)
{
	unsigned short host[3] = { 7, (unsigned short)seed, (unsigned short)(seed * seed) };
	const double trend = 0.2 * (erand48(host) - 0.5);
	TRIAL(trial, nr_pairs);

	for (long left = 1 + nrand48(host) % 30; left; left--) {
		const double usual = 0.5 * erand48(host);
		const double ours = usual + trend + 2 * pow(erand48(host) - 0.5, 3);

		add(&trial, 1, .steal = { usual, ours }, .fair = 0.5 + erand48(host),
		    .noise = 0.05);
	}
	return verdict_of(&trial);
}

static void a_longer_trial_does_not_reverse_a_verdict(void **state)
{
	unsigned int nr_agreeing[NR_VERDICTS] = { 0 };

	srand48(1);
	for (long seed = 0; seed < 3L * NR_TRIALS; seed++) {
		const enum verdict brief = verdict_on_random_host(seed, ONE_MINUTE);
		const enum verdict longer = verdict_on_random_host(seed, FIVE_MINUTES);

		assert_true(!brief || !longer || brief == longer);
		nr_agreeing[brief] += brief == longer;
	}
	assert_true(lesser(nr_agreeing[VERDICT_BETTER], nr_agreeing[VERDICT_WORSE]) > 30);
}

static void assert_within(struct interval interval, double least, double most)
{
	assert_true(least <= interval.low && interval.low <= interval.mean);
	assert_true(interval.mean <= interval.high && interval.high <= most);
}

static void no_interval_holds_the_impossible(void **state)
{
	srand48(1);
	for (unsigned int nr_pairs = 2; nr_pairs <= ONE_MINUTE; nr_pairs++) {
		TRIAL(trial, nr_pairs);
		AUTO_FREE char *json = NULL;

		add(&trial, 50, .nr_vcpus = 2, .steal = { 0.1, 0.9 }, .noise = 0.4);
		trial_judge(&trial);
		array_for_each(vm, trial.vms, trial.nr_vms) {
			for (int side = 0; side < NR_SIDES; side++) {
				assert_within(vm->series[TRIAL_WAIT].sides[side], 0, 1);
				assert_within(vm->series[TRIAL_STACKED].sides[side], 0, 1);
				assert_within(vm->series[TRIAL_CPUS].sides[side], 0, 2);
			}
			assert_within(vm->series[TRIAL_WAIT].change, -1, 1);
		}
		json = report_trial_json(&trial);
		assert_non_null(json);
	}
}

static void put_probe(struct trial *trial, double change, double noise)
{
	trial->has_probe = true;
	for (unsigned int pair = 0; pair < trial->nr_pairs; pair++) {
		series_put(&trial->probe, SIDE_DEFAULT, pair, figure_of(10 + pair));
		series_put(&trial->probe, SIDE_KVMSCHED, pair,
			   figure_of(10 + pair + change + (pair % 2 ? noise : -noise)));
	}
}

static void the_probe_outranks_the_balance(void **state)
{
	TRIAL(trial, ONE_MINUTE);

	add(&trial, 3, .steal = { 0.1, 0.3 });
	put_probe(&trial, -1, 0);
	assert_int_equal(verdict_of(&trial), VERDICT_BETTER);
	/* A longer trial might show this change, and would then reverse a verdict of worse. */
	put_probe(&trial, -1, 3);
	assert_int_equal(verdict_of(&trial), VERDICT_NO_DIFFERENCE);
	trial.probe_higher_is_better = true;
	assert_int_equal(verdict_of(&trial), VERDICT_WORSE);
}

static void a_vm_is_shown_by_its_vmid_or_title_which_stays_text(void **state)
{
	TRIAL(trial, ONE_MINUTE);
	AUTO_FREE char *text = NULL, *json = NULL;

	add(&trial, 2, .steal = { 0.5, 0.1 });
	trial.vms[0].identity =
		(struct vm_identity){ .name = "web", .id = "107", .manager = MANAGER_PROXMOX };
	trial.vms[1].identity = (struct vm_identity){ .name = "i-2a", .title = "shop\033\n\xff" };
	trial_judge(&trial);
	text = text_of(&trial);
	json = report_trial_json(&trial);
	assert_contains(text, "\nweb [VMID 107] ");
	assert_contains(text, "\ni-2a [shop\\x1b\\x0a\\xff] ");
	assert_null(strpbrk(text, "\033\xff"));
	assert_contains(json, "\"vmid\":107");
	assert_contains(json, "\"title\":\"shop\\\\x1b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(time_together_counts_only_for_vcpus_that_wait_for_each_other),
		cmocka_unit_test(vcpus_that_sleep_for_each_other_are_judged_by_their_work),
		cmocka_unit_test(a_light_vm_is_judged_by_its_steal_and_by_a_far_longer_tail),
		cmocka_unit_test(giving_back_or_giving_way_is_no_harm),
		cmocka_unit_test(the_verdict_weighs_how_many_and_how_much),
		cmocka_unit_test(one_huge_gain_does_not_outvote_a_crowd),
		cmocka_unit_test(a_grave_loss_is_never_hidden),
		cmocka_unit_test(like_sides_show_no_difference_however_many_vms),
		cmocka_unit_test(a_longer_trial_does_not_reverse_a_verdict),
		cmocka_unit_test(no_interval_holds_the_impossible),
		cmocka_unit_test(the_probe_outranks_the_balance),
		cmocka_unit_test(a_vm_is_shown_by_its_vmid_or_title_which_stays_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
