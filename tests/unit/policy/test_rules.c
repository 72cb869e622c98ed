// SPDX-License-Identifier: GPL-2.0-only
/* The rules for waiting and moving that a model's shares would not miss. */
#include "check.h"
#include "policy/balance.h"
#include "policy/io.h"
#include "policy/relay.h"

#define NOW (100 * SECOND)

static struct contender task_using(double cpus)
{
	return (struct contender){
		.claim = { .usage = usage_add(0, (__u64)(cpus * USAGE_MEMORY_NS), NOW),
			   .weight = WEIGHT_DEFAULT },
		.waiting_since = NOW,
	};
}

static void only_a_light_waker_is_waited_for(void **state)
{
	struct contender light = task_using(0.1), heavy = task_using(0.5);

	assert_false(balance_may_wait_for(&light, NOW));
	light.just_woken = heavy.just_woken = true;
	assert_true(balance_may_wait_for(&light, NOW));
	assert_false(balance_may_wait_for(&heavy, NOW));
}

static void no_task_is_pushed_at_a_light_one_of_its_cgroup(void **state)
{
	struct contender pushed = task_using(0.3), rival = task_using(0.1);
	struct pull pull = { 0 };

	rival.turn_end = NOW + MSEC;
	assert_false(balance_may_push(&pushed.claim, &rival, &pull, NOW));
	rival.claim.path[0] = 7;
	assert_true(balance_may_push(&pushed.claim, &rival, &pull, NOW));
}

static void a_distant_task_must_be_further_behind(void **state)
{
	struct contender remote = task_using(0.5), local = task_using(0.5);
	__u64 value = usage_value(remote.claim.usage, NOW);
	struct match match = { { value, WEIGHT_DEFAULT },
			       { value + usage_worth(TURN_NS * 3 / 2, NOW), WEIGHT_DEFAULT } };
	struct pull near = { .distance = 0 }, far = { .distance = 1 };

	assert_true(balance_pulls(&remote, &local, &near, &match, NOW));
	assert_false(balance_pulls(&remote, &local, &far, &match, NOW));
}

static void starving_takes_longer_in_a_long_queue_but_stays_under_the_watchdog(void **state)
{
	struct contender task = { .background = true, .waiting_since = NOW };

	assert_int_equal(need_of(&task, 1, true, NOW + 1100 * MSEC), NEED_STARVED);
	assert_int_equal(need_of(&task, 100, true, NOW + 1700 * MSEC), NEED_NONE);
	assert_int_equal(need_of(&task, 100, true, NOW + 1900 * MSEC), NEED_STARVED);
	assert_int_equal(need_of(&task, 100000, true, NOW + 10001 * MSEC), NEED_STARVED);
}

static void no_task_passes_one_that_has_waited_four_seconds(void **state)
{
	__u64 old_key = turn_queue_key(0, 1000, 100000, 0, NOW);

	assert_true(turn_queue_key(0, 0, 100000, 0, NOW + 3 * SECOND) < old_key);
	assert_true(turn_queue_key(0, 0, 100000, 0, NOW + 4001 * MSEC) > old_key);
}

static void only_a_busy_worker_waits_and_only_for_its_own_vm(void **state)
{
	struct contender vcpu = task_using(0.6), busy = task_using(0.2), idle = task_using(0.1);

	vcpu.turn_end = NOW + MSEC;
	vcpu.claim.vm = busy.claim.vm = idle.claim.vm = 1;
	assert_true(io_worker_waits(&busy.claim, &vcpu, NOW));
	assert_false(io_worker_waits(&busy.claim, &vcpu, vcpu.turn_end));
	assert_false(io_worker_waits(&idle.claim, &vcpu, NOW));
	vcpu.claim.vm = 2;
	assert_false(io_worker_waits(&busy.claim, &vcpu, NOW));
}

static void only_a_waker_that_has_just_woken_is_followed(void **state)
{
	struct claim task = task_using(0.1).claim, waker = task;

	assert_true(relay_goes_on(&task, &waker, NOW - 100 * USEC, 0, NOW));
	assert_false(relay_goes_on(&task, &waker, NOW - MSEC, 0, NOW));
	assert_false(relay_goes_on(&task, &waker, 0, 0, NOW));
	assert_false(relay_goes_on(&task, &waker, NOW, QUEUE_WINDOW, NOW));
}

static void no_vm_stranger_or_heavier_task_joins_a_relay(void **state)
{
	struct claim plain = task_using(0.1).claim, vcpu = plain, stranger = plain, heavy = plain;

	vcpu.vm = 1;
	stranger.path[0] = 7;
	heavy.weight *= 2;
	assert_false(relay_goes_on(&vcpu, &plain, NOW, 0, NOW));
	assert_false(relay_goes_on(&plain, &vcpu, NOW, 0, NOW));
	assert_false(relay_goes_on(&stranger, &plain, NOW, 0, NOW));
	assert_false(relay_goes_on(&heavy, &plain, NOW, 0, NOW));
	assert_true(relay_goes_on(&plain, &heavy, NOW, 0, NOW));
}

static void a_solo_grows_by_degrees_to_its_limit(void **state)
{
	assert_int_equal(turn_solo_ns(TURN_NS), 0);
	assert_int_equal(turn_solo_ns(8 * MSEC), 8 * MSEC);
	assert_int_equal(turn_solo_ns(SECOND), 16 * MSEC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_light_waker_is_waited_for),
		cmocka_unit_test(only_a_busy_worker_waits_and_only_for_its_own_vm),
		cmocka_unit_test(no_task_is_pushed_at_a_light_one_of_its_cgroup),
		cmocka_unit_test(a_distant_task_must_be_further_behind),
		cmocka_unit_test(
			starving_takes_longer_in_a_long_queue_but_stays_under_the_watchdog),
		cmocka_unit_test(no_task_passes_one_that_has_waited_four_seconds),
		cmocka_unit_test(only_a_waker_that_has_just_woken_is_followed),
		cmocka_unit_test(no_vm_stranger_or_heavier_task_joins_a_relay),
		cmocka_unit_test(a_solo_grows_by_degrees_to_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
