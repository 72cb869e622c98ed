// SPDX-License-Identifier: GPL-2.0-only
/* Shares are weighted max-min, in any tree and whatever went before. */
#include <math.h>

#include "check.h"

static void add_random_tree(unsigned int nr_vcpus)
{
	unsigned int slices[8] = { ROOT };

	for (unsigned int i = 1; i < ARRAY_SIZE(slices); i++)
		slices[i] = sim_add_group(slices[draw(0, i - 1)], draw(50, 400));
	while (sim->nr_threads < nr_vcpus)
		sim_add_vm(sim_add_group(slices[draw(0, ARRAY_SIZE(slices) - 1)], draw(50, 400)),
			   draw(1, lesser(8, settings.layout.nr_cpus)), COMPUTES);
}

/* A VM that is owed little may spend all of a measurement repaying its head start. */
static void assert_shares_but_for_slots(double tolerance)
{
	double shares[SIM_MAX_GROUPS];

	ideal_shares(shares);
	array_for_each(vm, sim->vms, sim->nr_vms) {
		const double margin =
			tolerance * shares[vm->group] + vm->nr_vcpus * sim_cpus(6 * SLOT_NS);

		assert_between(vm_cpus(vm), shares[vm->group] - margin, shares[vm->group] + margin);
	}
}

static void in_any_tree_by_either_rule(void **state)
{
	static const unsigned int sizes[] = { 2, 3, 8, 16, 24 };

	for (unsigned int seed = 0; seed < 20; seed++) {
		const unsigned int nr_cpus = sizes[seed % ARRAY_SIZE(sizes)];

		sim_boot(nr_cpus, 1, seed);
		settings.share_by = seed % 2 ? SHARE_BY_VM : SHARE_BY_VCPU;
		add_random_tree(nr_cpus * draw(2, 4));
		sim_run(SECOND);
		sim_measure(5 * SECOND);
		assert_shares_but_for_slots(0.03);
		assert_between(sim_cpus(sim->idle_ns) / nr_cpus, 0, 0.01);
	}
}

static void across_nodes(void **state)
{
	static const unsigned int hosts[][2] = { { 8, 2 }, { 40, 2 }, { 96, 6 } };

	array_for_each(host, hosts, ARRAY_SIZE(hosts)) {
		boot_nodes((*host)[0], (*host)[1], 0);
		add_neighbours(3 * (*host)[0], lesser(8, (*host)[0] / (*host)[1]), COMPUTES);
		sim_run(2 * SECOND);
		sim_measure(5 * SECOND);
		assert_shares(0.02);
		assert_between(sim_cpus(sim->idle_ns) / (*host)[0], 0, 0.01);
	}
}

/* Under the rule `vm`, the small ones are owed all that they can use. @widths end with a 0. */
static void check_on_two_nodes(unsigned int nr_cpus, const unsigned int *widths, double tolerance)
{
	for (unsigned int seed = 0; seed < 4; seed++) {
		boot_nodes(nr_cpus, 2, seed);
		settings.share_by = SHARE_BY_VM;
		for (const unsigned int *width = widths; *width; width++)
			add_guest(*width, COMPUTES, 100);
		sim_run(1500 * MSEC);
		sim_measure(5 * SECOND);
		assert_shares(tolerance);
	}
}

static void where_some_vms_never_wait(void **state)
{
	check_on_two_nodes(32, (unsigned int[]){ 8, 6, 4, 8, 8, 2, 2, 2, 8, 2, 16, 0 }, 0.03);
}

static void vms_wider_than_a_node_take_no_time_from_small_ones(void **state)
{
	check_on_two_nodes(48, (unsigned int[]){ 16, 6, 2, 32, 8, 4, 32, 0 }, 0.03);
}

/* Domains of any size, with VMs that are wider than some, and quotas. */
static void add_odd_host(unsigned int seed)
{
	unsigned int sizes[5] = {}, nr_cpus = 0;

	sim_boot(1, 1, seed);
	array_for_each(size, sizes, 2 + seed % 3)
		nr_cpus += *size = draw(1, 6);
	sim_boot(nr_cpus, 1, seed);
	sim_divide(sizes);
	settings.share_by = seed % 2 ? SHARE_BY_VM : SHARE_BY_VCPU;
	while (sim->nr_threads < 3 * nr_cpus) {
		const unsigned int group = sim_add_group(ROOT, draw(100, 400));

		if (sim_random() < 0.2)
			sim_set_quota(group, 0.25 * draw(1, 4), 0);
		sim_add_vm(group, draw(1, nr_cpus), COMPUTES);
	}
}

static void no_vm_is_shut_out_on_a_host_of_odd_domains(void **state)
{
	const unsigned int nr_hosts = hosts_to_sweep(30);
	double mean_worst = 0, very_worst = 1;

	for (unsigned int seed = 0; seed < nr_hosts; seed++) {
		double worst = 1;

		add_odd_host(seed);
		sim_run(SECOND);
		sim_measure(2 * SECOND);
		array_for_each(vm, sim->vms, sim->nr_vms)
			worst = fmin(worst, vm_cpus(vm) / owed_cpus(vm));
		very_worst = fmin(very_worst, worst);
		mean_worst += worst / nr_hosts;
	}
	print_message("the worst VM's part of its share: mean %.2f, least %.2f\n", mean_worst,
		      very_worst);
	assert_between(very_worst, 0.7, 1);
	assert_between(mean_worst, 0.95, 1);
}

static void more_vcpus_than_cpus_share_them_evenly(void **state)
{
	const struct sim_vm *vm;

	sim_boot(2, 1, 0);
	vm = add_guest(7, COMPUTES, 100);
	add_guest(2, COMPUTES, 100);
	settle_and_measure(3 * SECOND);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		assert_near(sim_cpus(vcpu->ran_ns), 1.0 / 7, 0.05);
}

static void on_the_largest_host(void **state)
{
	sim_boot(MAX_CPUS, 32, 0);
	add_neighbours(2 * MAX_CPUS, 16, COMPUTES);
	sim_run(SECOND);
	sim_measure(2 * SECOND);
	assert_shares(0.03);
	assert_between(sim_cpus(sim->idle_ns) / MAX_CPUS, 0, 0.01);
}

static void equal_vms_do_not_swing(void **state)
{
	sim_boot(16, 1, 0);
	for (unsigned int i = 0; i < 7; i++)
		add_guest(4, COMPUTES, 100);
	sim_run(500 * MSEC);
	for (unsigned int second = 0; second < 3; second++) {
		sim_measure(SECOND);
		assert_shares(0.015);
	}
}

static void the_rule_decides_what_more_vcpus_buy(void **state)
{
	for (enum share_by rule = SHARE_BY_VM; rule < NR_SHARE_RULES; rule++) {
		const struct sim_vm *narrow, *wide;

		sim_boot(8, 1, 0);
		settings.share_by = rule;
		narrow = add_guest(4, COMPUTES, 100);
		wide = add_guest(8, COMPUTES, 100);
		add_guest(8, COMPUTES, 100);
		settle_and_measure(2 * SECOND);
		assert_near(vm_cpus(wide) / vm_cpus(narrow), rule == SHARE_BY_VM ? 1 : 2, 0.02);
	}
}

static void pinned_and_unpinned_vms_share_alike(void **state)
{
	const struct sim_vm *light, *heavy, *roaming;

	sim_boot(2, 1, 0);
	settings.share_by = SHARE_BY_VM;
	light = add_guest(1, COMPUTES, 100);
	heavy = add_guest(1, COMPUTES, 300);
	roaming = add_guest(2, COMPUTES, 100);
	sim_pin(light->vcpus, 0, 1);
	sim_pin(heavy->vcpus, 0, 1);
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(light), 0.25, 0.02);
	assert_near(vm_cpus(heavy), 0.75, 0.02);
	assert_near(vm_cpus(roaming), 1, 0.02);

	sim_boot(8, 1, 0);
	for (unsigned int i = 0; i < 4; i++)
		sim_pin(&(i ? sim->vms : add_guest(4, COMPUTES, 100))->vcpus[i], i, 1);
	add_neighbours(24, 4, COMPUTES);
	settle_and_measure(3 * SECOND);
	assert_shares(0.02);
}

/* A plan can miss a task that is being preempted, and then finds nobody waiting for its CPU. */
static void wakeups_leave_a_pinned_cpus_clock_alone(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 4; nr_cpus++) {
		const struct sim_vm *light, *heavy, *wakers;

		sim_boot(nr_cpus, 1, 0);
		light = add_guest(1, COMPUTES, 100);
		heavy = add_guest(1, COMPUTES, 300);
		wakers = add_light_vm(4, 10 * USEC, MSEC, 100);
		array_for_each(thread, sim->threads, sim->nr_threads)
			sim_pin(thread, 0, 1);
		add_guest(nr_cpus, COMPUTES, 100);
		settle_and_measure(5 * SECOND);
		assert_true(vm_cpus(wakers) > 0);
		assert_near(vm_cpus(heavy) / vm_cpus(light), 3, 0.01);
	}
}

static void the_length_of_a_turn_buys_no_share(void **state)
{
	static const unsigned int turns_ms[] = { 1, 2, 8, 16 };

	sim_boot(4, 1, 0);
	array_for_each(ms, turns_ms, ARRAY_SIZE(turns_ms)) {
		const struct sim_vm *vm = add_guest(2, COMPUTES, 100);

		vm->vcpus[0].task.facts.turn_us = vm->vcpus[1].task.facts.turn_us = *ms * 1000;
	}
	settle_and_measure(5 * SECOND);
	assert_shares(0.02);
	assert_between((double)sim->vms[3].vcpus->ran_ns / sim->vms[3].vcpus->nr_waits, 12 * MSEC,
		       20 * MSEC);
}

static void a_crowd_of_idle_threads_hides_nobody(void **state)
{
	for (unsigned int nr_cpus = 1; nr_cpus <= 4; nr_cpus++) {
		sim_boot(nr_cpus, 1, 0);
		settings.share_by = SHARE_BY_VM;
		add_threads(sim_add_group(ROOT, 0), 20 * nr_cpus);
		sim_run(500 * MSEC);
		add_guest(nr_cpus, COMPUTES, 100);
		add_guest(nr_cpus, COMPUTES, 100);
		settle_and_measure(3 * SECOND);
		assert_shares(0.02);
	}
}

static void a_crowd_in_one_cgroup_counts_as_that_cgroup(void **state)
{
	const struct sim_vm *vm;

	sim_boot(2, 1, 0);
	add_threads(sim_add_group(ROOT, 100), 1000);
	sim_run(2 * SECOND);
	vm = add_guest(1, COMPUTES, 100);
	settle_and_measure(5 * SECOND);
	assert_near(vm_cpus(vm), owed_cpus(vm), 0.05);
	assert_between(longest_wait_ms(vm), 0, 32);
}

static void a_light_group_that_ran_alone_distorts_nothing(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 8; nr_cpus *= 2) {
		sim_boot(nr_cpus, 1, 0);
		add_threads(sim_add_group(ROOT, 2), nr_cpus);
		sim_run(2 * SECOND);
		add_guest(nr_cpus, COMPUTES, 1000);
		sim_run(200 * MSEC);
		add_guest(nr_cpus, COMPUTES, 100);
		settle_and_measure(5 * SECOND);
		assert_shares(0.02);
	}
}

/* A plan that misses a busy task finds the marginal task in a VM that weighs almost nothing. */
static void a_moments_sleep_distorts_nothing(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 4; nr_cpus++) {
		const struct sim_vm *idle;
		unsigned int slice;

		sim_boot(nr_cpus, 1, 0);
		slice = sim_add_group(ROOT, 100);
		idle = sim_add_vm(sim_add_group(slice, 0), 2, COMPUTES);
		for (unsigned int i = 0; i < nr_cpus; i++) {
			struct sim_thread *busy = sim_add_thread(sim_add_group(slice, 100), NAPS);

			busy->work_ns = 7 * MSEC;
			busy->rest_ns = 50 * USEC;
		}
		settle_and_measure(10 * SECOND);
		/* The sleeps leave it 0.7% of each CPU. */
		assert_between(vm_cpus(idle) / nr_cpus, 0, 0.009);
	}
}

static void a_long_sleep_distorts_nothing(void **state)
{
	const struct sim_vm *vm;

	sim_boot(16, 1, 0);
	vm = add_guest(8, COMPUTES, 100);
	add_neighbours(64, 8, COMPUTES);
	sim_run(200 * MSEC);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		vcpu->behaviour = HALTS;
	sim_run(10 * SECOND);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		vcpu->behaviour = COMPUTES;
		sim_wake(vcpu, NULL);
	}
	sim_run(200 * MSEC);
	sim_measure(2 * SECOND);
	assert_shares(0.02);
}

/* One thread's work goes from vCPU to vCPU, each of which is light or asleep for long. */
static void a_relay_of_vcpus_neither_wins_nor_loses_share(void **state)
{
	for (unsigned int nr_vcpus = 6; nr_vcpus <= 96; nr_vcpus *= 4) {
		for (__u64 work_ns = 300 * USEC; work_ns < 30 * MSEC; work_ns *= 3) {
			struct sim_vm *relay;

			sim_boot(4, 1, 0);
			settings.share_by = SHARE_BY_VM;
			relay = add_guest(nr_vcpus, PASSES, 100);
			sim_set_pace(relay, work_ns, 0);
			array_for_each(vcpu, relay->vcpus, nr_vcpus)
				vcpu->tokens = vcpu == relay->vcpus;
			add_neighbours(nr_vcpus + 11, 1, COMPUTES);
			/* A vCPU shows its ways only after a few laps. */
			sim_run(2 * SECOND + work_ns * nr_vcpus * 10);
			sim_measure(5 * SECOND);
			assert_between(vm_cpus(relay) * 12 / 4, 0.97, 1.08);
		}
	}
}

static void new_cgroups_win_nothing_by_being_new(void **state)
{
	struct sim_thread *jobs[4] = {};
	const struct sim_vm *vm;

	sim_boot(2, 1, 0);
	settings.share_by = SHARE_BY_VM;
	vm = add_guest(2, COMPUTES, 100);
	sim_measure(0);
	while (sim->now < sim->measured_from + 5 * SECOND) {
		array_for_each(job, jobs, ARRAY_SIZE(jobs)) {
			if (*job && !(*job)->ended)
				continue;
			*job = sim_add_thread(sim_add_group(ROOT, 100), FINISHES);
			(*job)->work_ns = 50 * MSEC;
		}
		sim_run(100 * USEC);
	}
	assert_between(vm_cpus(vm), 0.39, 0.45);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(in_any_tree_by_either_rule),
		sim_test(across_nodes),
		sim_test(where_some_vms_never_wait),
		sim_test(vms_wider_than_a_node_take_no_time_from_small_ones),
		sim_test(no_vm_is_shut_out_on_a_host_of_odd_domains),
		sim_test(more_vcpus_than_cpus_share_them_evenly),
		sim_test(on_the_largest_host),
		sim_test(equal_vms_do_not_swing),
		sim_test(the_rule_decides_what_more_vcpus_buy),
		sim_test(pinned_and_unpinned_vms_share_alike),
		sim_test(wakeups_leave_a_pinned_cpus_clock_alone),
		sim_test(the_length_of_a_turn_buys_no_share),
		sim_test(a_crowd_of_idle_threads_hides_nobody),
		sim_test(a_crowd_in_one_cgroup_counts_as_that_cgroup),
		sim_test(a_light_group_that_ran_alone_distorts_nothing),
		sim_test(a_moments_sleep_distorts_nothing),
		sim_test(a_long_sleep_distorts_nothing),
		sim_test(a_relay_of_vcpus_neither_wins_nor_loses_share),
		sim_test(new_cgroups_win_nothing_by_being_new),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
