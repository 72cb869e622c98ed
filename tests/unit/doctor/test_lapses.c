// SPDX-License-Identifier: GPL-2.0-only
/* The cases that tests/cli/test_terms.py cannot set up: they need the default file, or a digest. */
#include "doctor/lapses.h"
#include "fixture.h"

static const struct snapshot running = { .sched_ext = "enabled",
					 .scheduler = SCHEDULER_NAME,
					 .has_daemon = true,
					 .daemon.config_digest = 7 };

static enum lapse_id first_lapse(const struct snapshot *snapshot, struct settings_file file)
{
	struct lapses lapses;

	file.path = "/etc/kvmsched.conf";
	lapses_find(&lapses, snapshot, &file);
	return lapses.nr ? lapses.items[0].id : NR_LAPSES;
}

static void only_a_file_that_was_read_is_compared(void **state)
{
	struct settings_file file = { .is_the_daemons = true };

	assert_int_equal(first_lapse(&running, file), NR_LAPSES);
	file.is_valid = true;
	assert_int_equal(first_lapse(&running, file), LAPSE_CHANGED);
	file.digest = running.daemon.config_digest;
	assert_int_equal(first_lapse(&running, file), NR_LAPSES);
}

static void mistakes_count_with_or_without_a_daemon(void **state)
{
	const struct settings_file file = { .has_mistakes = true };

	assert_int_equal(first_lapse(&running, file), LAPSE_MISTAKES);
	assert_int_equal(first_lapse(&(struct snapshot){ 0 }, file), LAPSE_MISTAKES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_file_that_was_read_is_compared),
		cmocka_unit_test(mistakes_count_with_or_without_a_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
