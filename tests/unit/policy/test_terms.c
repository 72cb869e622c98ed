// SPDX-License-Identifier: GPL-2.0-only
/* Classes, and the histogram of waits. */
#include "check.h"

static void the_length_of_a_turn_buys_no_share(void **state)
{
	static const __u16 turns_us[] = { TERMS_MIN_TURN_NS / USEC, 12000,
					  TERMS_MAX_TURN_NS / USEC };

	for (size_t i = 0; i < ARRAY_SIZE(turns_us); i++) {
		for (unsigned int nr_rivals = 1; nr_rivals <= 7; nr_rivals += 3) {
			AUTO_FREE struct model *model = model_new(4, i);
			struct model_task *vcpus = add_guest(model, 4, 1024, 0);
			const struct model_task *rival = add_guest(model, 4, 1024, 0);

			for (int n = 0; n < 4; n++)
				vcpus[n].self.turn_us = turns_us[i];
			for (unsigned int n = 1; n < nr_rivals; n++)
				add_guest(model, 4, 1024, 0);
			settle_and_measure(model, 30 * SECOND);
			assert_near(vm_cpus(model, vcpus), 4.0 / (nr_rivals + 1), 0.02);
			assert_true(rival->longest_wait_ns > turns_us[i] * USEC * 3 / 4);
		}
	}
}

static void a_class_decides_who_is_prompt(void **state)
{
	assert_int_equal(terms_prompt_until(CLASS_NORMAL, 7, SECOND), 7);
	assert_int_equal(terms_prompt_until(CLASS_LATENCY, 0, SECOND), SECOND + PROMPT_NS);
	assert_int_equal(terms_prompt_until(CLASS_THROUGHPUT, 7, SECOND), 0);
}

static void a_quota_allows_shorter_turns_only(void **state)
{
	assert_int_equal(terms_turn_us((struct terms){ .turn_us = 12000 }, false), 12000);
	assert_int_equal(terms_turn_us((struct terms){ .turn_us = 12000 }, true), 0);
	assert_int_equal(terms_turn_us((struct terms){ .turn_us = 1000 }, true), 1000);
}

static void a_bucket_includes_its_bound(void **state)
{
	assert_int_equal(wait_bucket(0), 0);
	assert_int_equal(wait_bucket(MSEC), 2);
	assert_int_equal(wait_bucket(MSEC + 1), 3);
	assert_int_equal(wait_bucket(~0ULL), NR_WAIT_BUCKETS - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_length_of_a_turn_buys_no_share),
		cmocka_unit_test(a_class_decides_who_is_prompt),
		cmocka_unit_test(a_quota_allows_shorter_turns_only),
		cmocka_unit_test(a_bucket_includes_its_bound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
