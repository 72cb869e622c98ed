// SPDX-License-Identifier: GPL-2.0-only
/* cpu.max holds, and costs a group that stays within it nothing. */
#include "check.h"

static unsigned int capped_group(unsigned int parent, double cpus)
{
	const unsigned int group = sim_add_group(parent, 100);

	sim_set_quota(group, cpus, 0);
	return group;
}

static void a_quota_holds_on_a_free_host_and_a_full_one(void **state)
{
	static const double quotas[] = { 0.1, 0.5, 1.5 };

	array_for_each(quota, quotas, ARRAY_SIZE(quotas)) {
		for (unsigned int nr_vcpus = 0; nr_vcpus <= 16; nr_vcpus += 16) {
			const struct sim_vm *vm;

			sim_boot(8, 1, 0);
			vm = sim_add_vm(capped_group(ROOT, *quota), 4, COMPUTES);
			add_neighbours(nr_vcpus, 4, COMPUTES);
			settle_and_measure(10 * SECOND);
			assert_shares(0.02);
			assert_between(longest_wait_ms(vm), 0, 100);
		}
	}
}

/* It comes back with all its vCPUs at once, and the busy VM could not make up for a wait. */
static void a_capped_vm_takes_nothing_from_one_that_is_owed_whole_cpus(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 8; nr_cpus *= 2) {
		const struct sim_vm *busy;

		sim_boot(nr_cpus, 1, 0);
		busy = add_guest(nr_cpus / 2, COMPUTES, 100);
		sim_add_vm(capped_group(ROOT, nr_cpus / 4.0), nr_cpus, COMPUTES);
		settle_and_measure(3 * SECOND);
		assert_near(vm_cpus(busy), nr_cpus / 2.0, 0.03);
	}
}

/* Its weight would give it more, and it finds a long queue each time that it is let go. */
static void a_capped_vm_gets_its_quota_among_many_on_one_cpu(void **state)
{
	for (unsigned int nr_others = 3; nr_others <= 24; nr_others *= 2) {
		const struct sim_vm *capped;
		unsigned int group;

		sim_boot(1, 1, 0);
		group = sim_add_group(ROOT, 40 * nr_others);
		sim_set_quota(group, 0.2, 0);
		capped = sim_add_vm(group, 2, COMPUTES);
		for (unsigned int n = 0; n < nr_others; n++)
			add_guest(2, COMPUTES, 100);
		settle_and_measure(4 * SECOND);
		assert_near(vm_cpus(capped), 0.2, 0.03);
	}
}

static void a_quota_below_a_quota(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 8; nr_cpus *= 2) {
		unsigned int slice;

		sim_boot(nr_cpus, 1, 0);
		slice = capped_group(ROOT, 0.6 * nr_cpus);
		sim_add_vm(capped_group(slice, 0.25 * nr_cpus), nr_cpus, COMPUTES);
		sim_add_vm(sim_add_group(slice, 100), nr_cpus, COMPUTES);
		sim_run(SECOND);
		sim_measure(10 * SECOND);
		assert_shares(0.02);
	}
}

static void a_rested_group_spends_a_period_at_once(void **state)
{
	static const unsigned int cases[][3] = { { 1, 40, 50 }, { 1, 9, 10 }, { 4, 20, 90 } };

	array_for_each(it, cases, ARRAY_SIZE(cases)) {
		struct sim_vm *vm;

		sim_boot(4, 1, 0);
		vm = sim_add_vm(capped_group(ROOT, (*it)[2] / 100.0), (*it)[0], NAPS);
		sim_set_pace(vm, (*it)[1] * MSEC, 160 * MSEC);
		settle_and_measure(2 * SECOND);
		assert_true(vm_cpus(vm) > 0);
		assert_between(longest_wait_ms(vm), 0, 0.1);
	}
}

static void no_window_holds_more_than_a_period_and_the_burst(void **state)
{
	for (unsigned int window_ms = 50; window_ms <= 800; window_ms *= 2) {
		const unsigned int group = (sim_boot(8, 1, 0), sim_add_group(ROOT, 100));
		const double allowed_ms = 100 + 50 + window_ms;
		const struct sim_vm *vm;

		sim_set_quota(group, 1, 0.5);
		sim_run(5 * SECOND);
		vm = sim_add_vm(group, 8, COMPUTES);
		sim_measure(window_ms * MSEC);
		assert_near(vm_cpus(vm) * window_ms, allowed_ms - 5, 0.05);
	}
}

static void a_capped_vm_stays_a_gang(void **state)
{
	const struct sim_vm *vm;

	sim_boot(8, 1, 0);
	vm = sim_add_vm(capped_group(ROOT, 1), 4, SPINS);
	add_neighbours(16, 4, COMPUTES);
	settle_and_measure(4 * SECOND);
	/* A step takes each of four vCPUs half a millisecond. */
	assert_between(vm->nr_steps / 4.0 / 500, 0.8, 1.02);
}

/* The simulator fails a test in which a task stalls. */
static void the_smallest_quota_outlasts_the_watchdog(void **state)
{
	const struct sim_vm *vm;

	sim_boot(2, 1, 0);
	vm = sim_add_vm(capped_group(ROOT, 0.001), 64, COMPUTES);
	settle_and_measure(25 * SECOND);
	assert_between(longest_wait_ms(vm), 0, 3000);
	assert_between(vm_cpus(vm), 0.001, 0.01);
}

static void a_limit_is_a_quota_that_needs_no_cgroup(void **state)
{
	for (unsigned int nr_vcpus = 1; nr_vcpus <= 8; nr_vcpus *= 2) {
		struct sim_vm *vm;

		sim_boot(8, 1, 0);
		vm = add_guest(nr_vcpus, COMPUTES, 100);
		sim_set_terms(vm, (struct terms){ .limit = nr_vcpus * RESERVE_CPU / 4 }, 0);
		settle_and_measure(5 * SECOND);
		assert_near(vm_cpus(vm), nr_vcpus / 4.0, 0.02);
		sim_set_terms(vm, (struct terms){}, 0);
		settle_and_measure(SECOND);
		assert_near(vm_cpus(vm), nr_vcpus, 0.02);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(a_limit_is_a_quota_that_needs_no_cgroup),
		sim_test(a_quota_holds_on_a_free_host_and_a_full_one),
		sim_test(a_capped_vm_takes_nothing_from_one_that_is_owed_whole_cpus),
		sim_test(a_capped_vm_gets_its_quota_among_many_on_one_cpu),
		sim_test(a_quota_below_a_quota),
		sim_test(a_rested_group_spends_a_period_at_once),
		sim_test(no_window_holds_more_than_a_period_and_the_burst),
		sim_test(a_capped_vm_stays_a_gang),
		sim_test(the_smallest_quota_outlasts_the_watchdog),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
