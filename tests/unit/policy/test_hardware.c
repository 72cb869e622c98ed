// SPDX-License-Identifier: GPL-2.0-only
/* A VM's home node, and the clock's target. */
#include "check.h"
#include "policy/home.h"
#include "policy/speed.h"

static void a_home_does_not_flap(void **state)
{
	assert_false(home_is_earned(0, 0, false));
	assert_false(home_is_earned(60, 100, false));
	assert_true(home_is_earned(60, 100, true));
	assert_true(home_is_earned(67, 100, false));
	assert_false(home_is_earned(50, 100, true));
}

static void the_way_home_is_the_shortest(void **state)
{
	const struct range home = { 4, 4 }, none = { 0 };

	for (__u32 rank = 0; rank < 12; rank++) {
		assert_int_equal(home_is_elsewhere(home, rank), rank / 4 != 1);
		assert_false(home_is_elsewhere(none, rank));
		assert_false(home_is_elsewhere(home, home_rank(home, rank)));
	}
	assert_int_equal(home_distance(home, 0, 4, DISTANCE_HOST), DISTANCE_CACHE);
	assert_int_equal(home_distance(home, 4, 0, DISTANCE_HOST), DISTANCE_HOST);
	assert_int_equal(home_distance(home, 0, 8, DISTANCE_HOST), DISTANCE_HOST);
}

static void the_clock_rises_at_once_and_falls_slowly(void **state)
{
	assert_int_equal(speed_load(0, TURN_NS, TURN_NS), SPEED_FULL);
	assert_int_equal(speed_load(SPEED_FULL, 0, SPEED_MEMORY_NS / 8), SPEED_FULL * 7 / 8);
	assert_int_equal(speed_load(SPEED_FULL, 0, 3600 * SECOND), 0);

	/* The same work at half the clock takes twice the time, and asks for the same. */
	assert_int_equal(speed_target(256, SPEED_FULL, SPEED_FULL), 256);
	assert_int_equal(speed_target(512, SPEED_FULL / 2, SPEED_FULL), 256);
	assert_int_equal(speed_target(SPEED_FULL, SPEED_FULL / 4, SPEED_FULL), SPEED_FULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_home_does_not_flap),
		cmocka_unit_test(the_way_home_is_the_shortest),
		cmocka_unit_test(the_clock_rises_at_once_and_falls_slowly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
