// SPDX-License-Identifier: GPL-2.0-only
#include "check.h"

#define START (1000 * SECOND)
#define PERIOD (100 * MSEC)

struct run {
	struct bucket bucket;
	__u64 now;
	__u64 used_ns;
	__u64 longest_stop_ns;
};

static struct run run_new(__u64 quota_ns, __u64 burst_ns)
{
	struct run run = { .now = START };

	bucket_configure(&run.bucket, &(struct quota){ quota_ns, PERIOD, burst_ns }, START);
	return run;
}

/* Runs greedy tasks, which stop late_ns after they should. */
static void run_for(struct run *run, unsigned int nr_tasks, __u64 late_ns, __u64 duration_ns)
{
	struct bucket *bucket = &run->bucket;

	for (__u64 end = run->now + duration_ns, next; run->now < end; run->now = next) {
		bucket_advance(bucket, run->now);
		if (bucket_is_closed(bucket, run->now)) {
			bucket->nr_running = 0;
			next = lesser(bucket->closed_until, end);
			run->longest_stop_ns = greater(run->longest_stop_ns, next - run->now);
		} else {
			bucket->nr_running = nr_tasks;
			next = lesser(lesser(bucket_empty_at(bucket, run->now), end) + late_ns,
				      end);
			run->used_ns += nr_tasks * (next - run->now);
		}
	}
}

static void ten_periods_hold_quota_and_burst(void **state)
{
	const __u64 quotas[] = { 10 * MSEC, 40 * MSEC, 150 * MSEC, 800 * MSEC };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(quotas); i++) {
		__u64 quota_ns = quotas[i / 2], burst_ns = i % 2 * quota_ns / 2;
		struct run run = run_new(quota_ns, burst_ns);

		run_for(&run, 0, 0, 60 * SECOND);
		run_for(&run, 16, 20 * USEC, 10 * PERIOD);
		assert_between((double)run.used_ns, 10.0 * quota_ns + burst_ns,
			       10.2 * quota_ns + burst_ns);
		assert_between((double)run.longest_stop_ns, 1, 1.35 * QUOTA_PAUSE_NS);
	}
}

static void overshoot_is_repaid(void **state)
{
	struct run run = run_new(MSEC, 0);

	run_for(&run, 96, 100 * USEC, 100 * SECOND);
	assert_near((double)run.used_ns, 1000.0 * MSEC, 0.02);
	assert_near((double)run.bucket.throttled_ns, 100.0 * SECOND, 0.02);
}

/* Time that cpu.stat leaves out is given back when a task stops, which may be after closing. */
static void a_refund_shortens_the_stop(void **state)
{
	/* The bucket gains 1 ms in 4 ms, and opens at 2.5 ms. Each case starts 1 ms in debt. */
	const struct {
		__s64 refund_ns;
		__u64 stop_ns;
	} cases[] = {
		{ 0, 14 * MSEC }, { MSEC, 10 * MSEC }, { 2 * MSEC, 6 * MSEC }, { 4 * MSEC, 0 }
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct bucket bucket = run_new(PERIOD / 4, 0).bucket;

		bucket.level_ns = -(__s64)MSEC;
		assert_true(bucket_advance(&bucket, START));
		bucket.level_ns += cases[i].refund_ns;
		assert_false(bucket_advance(&bucket, START));
		assert_int_equal(bucket.closed_until - START, cases[i].stop_ns);
		assert_int_equal(bucket.nr_throttled, 1);
	}
}

static void a_quota_that_is_not_reached_never_stops(void **state)
{
	struct run run = run_new(2 * PERIOD, 0);

	run_for(&run, 2, 0, 10 * SECOND);
	assert_int_equal(run.bucket.nr_throttled, 0);
	assert_int_equal(bucket_empty_at(&run.bucket, run.now), QUOTA_NEVER);
}

static void the_largest_quota_does_not_overflow(void **state)
{
	struct run run = run_new(((1ULL << 44) - 1) * USEC, 0);

	run_for(&run, 0, 0, 86400 * SECOND);
	run_for(&run, MAX_CPUS, 0, SECOND);
	assert_int_equal(run.used_ns, MAX_CPUS * SECOND);
}

static void deep_debt_still_lets_a_task_run(void **state)
{
	const __u64 closed_until = START + 3600 * SECOND;

	assert_int_equal(quota_parks_until(closed_until, START, START),
			 START + THROTTLE_RECHECK_NS);
	assert_int_equal(quota_parks_until(closed_until, START, START + SLIVER_AFTER_NS), 0);
}

static void a_capped_task_passes_only_those_that_are_not_due(void **state)
{
	const __u64 back = START + SECOND, edge = START + 20 * MSEC;

	assert_true(quota_queue_key(back, 999, edge, START) < edge);
	assert_int_equal(quota_queue_key(back, 1000, edge, START), back);
	/* A stream of them would otherwise keep the rest of the queue out of the window. */
	assert_true(quota_queue_key(back, 999, edge, edge + TURN_NS) > edge);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_periods_hold_quota_and_burst),
		cmocka_unit_test(overshoot_is_repaid),
		cmocka_unit_test(a_refund_shortens_the_stop),
		cmocka_unit_test(a_quota_that_is_not_reached_never_stops),
		cmocka_unit_test(the_largest_quota_does_not_overflow),
		cmocka_unit_test(deep_debt_still_lets_a_task_run),
		cmocka_unit_test(a_capped_task_passes_only_those_that_are_not_due),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
