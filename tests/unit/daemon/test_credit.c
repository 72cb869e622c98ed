// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "base/array.h"
#include "daemon/credit.h"
#include "fixture.h"

/* A VM wants so many CPUs, and is held to its baseline while it is spent. Returns what it used. */
static double run(struct credit *credit, const struct credit_rule *rule, double cpus, int seconds)
{
	double total_s = 0;

	*credit = credit_advance(*credit, rule, 0, 0);
	while (seconds--) {
		const double used_s = credit->is_spent ? fmin(cpus, rule->baseline) : cpus;

		*credit = credit_advance(*credit, rule, used_s, 1);
		total_s += used_s;
	}
	return total_s;
}

static void ten_minutes_of_use_are_within_two_percent_of_the_rule(void **state)
{
	static const double parts[] = { 0.05, 0.2, 0.5, 0.9 }, credits_s[] = { 0, 1, 30, 300 };

	for (unsigned int width = 1; width <= 64; width *= 4) {
		array_for_each(part, parts, ARRAY_SIZE(parts)) {
			array_for_each(credit_s, credits_s, ARRAY_SIZE(credits_s)) {
				const struct credit_rule rule = { *part * width, *credit_s, width };
				const double due_s =
					width * *credit_s + rule.baseline * (600 - *credit_s);
				struct credit credit = { 0 };

				assert_float_equal(run(&credit, &rule, width, 600) / due_s, 1,
						   0.02);
			}
		}
	}
}

static void pauses_gain_a_vm_nothing(void **state)
{
	const struct credit_rule rule = { 1, 10, 4 };

	for (int pause_s = 1; pause_s <= 5; pause_s++) {
		struct credit credit = { 0 };
		double used_s = 0;

		for (int i = 0; i < 60; i++) {
			run(&credit, &rule, 0, pause_s);
			used_s += run(&credit, &rule, 4, 10 - pause_s);
		}
		assert_float_equal(used_s / (600 + 3 * 10), 1, 0.02);
	}
}

static void it_starts_full_and_earns_back_what_it_leaves(void **state)
{
	const struct credit_rule rule = { 1, 60, 4 };
	struct credit credit = { 0 };

	assert_float_equal(credit_balance_s(credit, &rule), 60, 0);
	assert_float_equal(run(&credit, &rule, 4, 59), 4 * 59, 0);
	run(&credit, &rule, 4, 3600);
	assert_true(credit.is_spent);
	run(&credit, &rule, 0.5, 180);
	assert_false(credit.is_spent);
	assert_float_equal(credit_balance_s(credit, &rule), 30, 1);
	run(&credit, &rule, 0, 3600);
	assert_float_equal(credit_balance_s(credit, &rule), 60, 0);
}

static void spare_time_runs_up_no_debt(void **state)
{
	const struct credit_rule rule = { 1, 60, 4 };
	struct credit credit = { 0 };

	run(&credit, &rule, 4, 100);
	for (int i = 0; i < 100; i++)
		credit = credit_advance(credit, &rule, 4, 1);
	run(&credit, &rule, 0, 30);
	assert_float_equal(credit_balance_s(credit, &rule), 10, 0.6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_minutes_of_use_are_within_two_percent_of_the_rule),
		cmocka_unit_test(pauses_gain_a_vm_nothing),
		cmocka_unit_test(it_starts_full_and_earns_back_what_it_leaves),
		cmocka_unit_test(spare_time_runs_up_no_debt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
