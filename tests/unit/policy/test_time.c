// SPDX-License-Identifier: GPL-2.0-only
/* Fading usage and the ends of turns. */
#include "check.h"

#define EPOCH_NS (1ULL << USAGE_EPOCH_SHIFT)

/* The second start is just before the epoch's tag wraps round. */
static void a_busy_task_settles_at_the_memory(void **state)
{
	const __u64 starts[] = { SECOND, (USAGE_TAG_MASK - 12) * EPOCH_NS };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		__u64 usage = 0;

		for (__u64 now = starts[i]; now < starts[i] + 10 * SECOND; now += MSEC) {
			usage = usage_add(usage, MSEC, now);
			if (now > starts[i] + 5 * SECOND)
				assert_near((double)usage_value(usage, now),
					    (double)usage_worth(USAGE_MEMORY_NS, now), 0.04);
		}
	}
}

static void usage_halves_with_each_epoch(void **state)
{
	__u64 usage = usage_from_value(4096, 10 * EPOCH_NS);

	assert_int_equal(usage_value(usage, 11 * EPOCH_NS - 1), 4096);
	assert_int_equal(usage_value(usage, 13 * EPOCH_NS), 512);
	assert_int_equal(usage_value(usage, 1000 * EPOCH_NS), 0);
	/* Read by a CPU whose clock reading is a moment older than the writer's. */
	assert_int_equal(usage_value(usage, 10 * EPOCH_NS - 1), 8192);
}

static void turns_end_at_a_tick_whatever_its_rate(void **state)
{
	const __u64 rates[] = { 100, 250, 300, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		__u64 tick_ns = SECOND / rates[i];

		for (__u64 now = SECOND; now < SECOND + 20 * MSEC; now += 37 * USEC) {
			__u64 end = turn_end(0, now, tick_ns);

			assert_int_equal(end % tick_ns, 0);
			assert_in_range(end - now, TURN_NS / 4,
					greater(TURN_NS, TURN_NS / 4 + tick_ns));
			assert_in_range(turn_slice(end, now, tick_ns),
					greater(excess(end - now, tick_ns), 1), end - now);
		}
	}
}

static void the_shortest_turn_is_one_tick(void **state)
{
	assert_int_equal(turn_end(1000, SECOND + 20 * USEC, MSEC), SECOND + MSEC);
	assert_int_equal(turn_end(1000, SECOND + 20 * USEC, 4 * MSEC), SECOND + 4 * MSEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_busy_task_settles_at_the_memory),
		cmocka_unit_test(usage_halves_with_each_epoch),
		cmocka_unit_test(turns_end_at_a_tick_whatever_its_rate),
		cmocka_unit_test(the_shortest_turn_is_one_tick),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
