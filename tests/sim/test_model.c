// SPDX-License-Identifier: GPL-2.0-only
/* The simulator itself: what its hardware charges, what its guests do, and what it counts. */
#include "check.h"

#define NAP_NS (2 * MSEC)

/* Two nodes of two caches, with two cores of two threads in each. */
static void boot_two_nodes(void)
{
	sim_boot(16, 4, 0);
	array_for_each(c, sim->cpus, 16)
		c->place.node = c->place.cpu / 8;
	sim_shape(2, 0, 0);
}

static __u64 run_time_of_burst_on(struct sim_thread *vcpu, unsigned int cpu)
{
	sim_pin(vcpu, cpu, 1);
	sim_wake(vcpu, NULL);
	sim_measure(2 * NAP_NS + 2 * MSEC);
	assert_int_equal(vcpu->nr_steps, 1);
	return vcpu->ran_ns;
}

/* What a burst loses after a move from CPU 0, in microseconds. */
static double lost_by_move_to(unsigned int cpu, double factor, __u64 work_ns)
{
	struct sim_vm *vm;
	__u64 warm_ns;

	boot_two_nodes();
	sim->model.move_permille = (unsigned int)(1000 * factor);
	vm = add_guest(1, NAPS, 100);
	sim_set_pace(vm, work_ns, SECOND);
	run_time_of_burst_on(vm->vcpus, 0);
	warm_ns = run_time_of_burst_on(vm->vcpus, 0);
	return (double)(run_time_of_burst_on(vm->vcpus, cpu) - warm_ns) / USEC;
}

static void a_move_costs_by_its_distance_and_the_factor(void **state)
{
	static const unsigned int cpus_and_us[][2] = {
		{ 0, 0 }, { 1, 10 }, { 2, 50 }, { 4, 150 }, { 8, 300 }
	};

	array_for_each(move, cpus_and_us, ARRAY_SIZE(cpus_and_us))
		for (unsigned int factor = 0; factor <= 5; factor++)
			assert_near(lost_by_move_to((*move)[0], factor, NAP_NS),
				    (double)factor * (*move)[1], 0.001);
}

static void a_short_run_loses_no_more_than_half_its_time(void **state)
{
	assert_near(lost_by_move_to(8, 1, 50 * USEC), 50, 0.001);
}

static void vcpus_that_take_turns_on_a_cpu_pay_for_it(void **state)
{
	sim_boot(1, 1, 0);
	add_neighbours(2, 1, COMPUTES);
	settle_and_measure(SECOND);
	assert_int_equal(sim->counts.moves[MOVE_SAME_CORE], sim->nr_switches);
	assert_near(sim->counts.lost_to_moves_ns, 10.0 * USEC * sim->nr_switches, 0.01);
}

static void a_busy_sibling_slows_a_thread(void **state)
{
	for (unsigned int nr_threads = 1; nr_threads <= 2; nr_threads++) {
		sim_boot(2, 1, 0);
		sim_shape(2, 0, 0);
		add_threads(ROOT, nr_threads);
		settle_and_measure(SECOND);
		assert_near(sim_cpus(sim->threads->worked_ns), nr_threads == 1 ? 1 : 0.6, 0.001);
	}
}

static void an_idle_vcpu_wakes_for_each_tick(void **state)
{
	struct sim_thread *vcpu;

	sim_boot(1, 1, 0);
	vcpu = add_guest(1, HALTS, 100)->vcpus;
	vcpu->tick_ns = 4 * MSEC;
	sim_stagger(vcpu);
	settle_and_measure(SECOND);
	assert_int_equal(vcpu->nr_waits, 250);
	assert_int_equal(vcpu->worked_ns, 0);
}

/* The part of a vCPU's naps that it spends on its CPU. */
static double polled_part(__u64 halt_poll_ns, __u64 rest_ns, unsigned int nr_rivals)
{
	struct sim_vm *vm;

	sim_boot(1, 1, 0);
	sim->model.halt_poll_ns = halt_poll_ns;
	vm = add_guest(1, NAPS, 100);
	sim_set_pace(vm, 100 * USEC, rest_ns);
	add_threads(ROOT, nr_rivals);
	settle_and_measure(SECOND);
	return 1 - (double)vm->vcpus->nr_waits / vm->vcpus->nr_steps;
}

static void a_vcpu_polls_through_short_halts_while_it_is_alone(void **state)
{
	assert_between(polled_part(200 * USEC, 100 * USEC, 0), 0.99, 1);
	assert_between(polled_part(0, 100 * USEC, 0), -1, 0.01);
	assert_between(polled_part(200 * USEC, MSEC, 0), -1, 0.01);
	assert_between(polled_part(200 * USEC, 100 * USEC, 1), -1, 0.01);
}

/* Of a VM whose two vCPUs have one CPU, and wait for each other's answers to IPIs. */
static const struct sim_vm *shootdowns(unsigned int mechanisms, bool spins_quietly)
{
	struct sim_vm *vm;

	sim_boot(1, 1, 0);
	settings.mechanisms = mechanisms;
	vm = add_guest(2, SHOOTS, 100);
	sim_set_pace(vm, 50 * USEC, 0);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		vcpu->spins_quietly = spins_quietly;
	settle_and_measure(SECOND);
	return vm;
}

static void pause_exits_and_ipis_reach_the_core_and_boosts_pay(void **state)
{
	const unsigned int unboosted =
		shootdowns(ALL_MECHANISMS & ~MECHANISM_BIT(MECHANISM_BOOST), false)->nr_steps;
	const struct sim_vm *vm = shootdowns(ALL_MECHANISMS, false);

	assert_true(vm->vm.counters.spins && vm->vm.counters.ipis &&
		    vm->vm.counters.boosts[BOOST_IPI]);
	assert_true(vm->nr_steps > 2 * unboosted);
	assert_int_equal(shootdowns(ALL_MECHANISMS, true)->vm.counters.spins, 0);
}

static void run_a_restless_host(bool interleaves)
{
	boot_two_nodes();
	sim->model.interleaves = interleaves;
	add_neighbours(16, 4, BLOCKS);
	add_neighbours(24, 4, COMPUTES);
	for (unsigned int i = 0; i < 8; i++)
		sim_set_pace(add_guest(2, BURSTS, 100), 100 * USEC, MSEC);
	settle_and_measure(2 * SECOND);
}

static void cpus_race_for_tasks_and_none_is_left_idle_by_it(void **state)
{
	run_a_restless_host(false);
	assert_int_equal(sim->counts.nr_overlaps + sim->counts.nr_lost_races, 0);
	assert_int_equal(sim_decisions().planner_ns, 0);
	run_a_restless_host(true);
	assert_true(sim->counts.nr_overlaps && sim->counts.nr_lost_races);
	assert_true(sim_decisions().planner_ns > 0);
	assert_between(sim_cpus(sim->counts.idle_beside_work_ns), 0, 0.01 * 16);
}

static void the_watch_sees_a_cpu_that_idles_beside_work(void **state)
{
	boot_two_nodes();
	for (unsigned int i = 0; i < 2; i++) {
		struct sim_vm *vm = add_guest(1, COMPUTES, 100);

		sim_pin(vm->vcpus, 0, 2);
		sim_seal(vm, 0, true);
	}
	settle_and_measure(SECOND);
	assert_near(sim_cpus(sim->counts.idle_beside_work_ns), 1, 0.02);
}

static void the_core_counts_the_moves_that_the_hardware_sees(void **state)
{
	struct decisions decisions;

	run_a_restless_host(true);
	decisions = sim_decisions();
	assert_true(decisions.moves[DISTANCE_NODE] && decisions.cut_ins && decisions.misfits);
	/* The hardware also counts a vCPU that comes back to a CPU after another. */
	assert_in_range(decisions.moves[DISTANCE_THREAD], 1, sim->counts.moves[MOVE_SAME_CORE]);
	assert_int_equal(decisions.moves[DISTANCE_CORE], sim->counts.moves[MOVE_SAME_CACHE]);
	assert_int_equal(decisions.moves[DISTANCE_CACHE], sim->counts.moves[MOVE_OTHER_CACHE]);
	assert_int_equal(decisions.moves[DISTANCE_NODE], sim->counts.moves[MOVE_OTHER_NODE]);
	assert_near(decisions.plans, 2.0 * 2 * SECOND / SLOT_NS, 0.02);
}

static void a_quiet_host_searches_and_decides_nothing(void **state)
{
	struct decisions decisions;

	sim_boot(16, 2, 0);
	for (unsigned int i = 0; i < 4; i++)
		sim_set_pace(add_guest(1, NAPS, 100), MSEC, (3 + i) * MSEC);
	settle_and_measure(SECOND);
	decisions = sim_decisions();
	assert_true(sim->counts.tried.count > 500 && sim->counts.walked.count > 500);
	assert_in_range(sim->counts.tried.most, 1, 2);
	assert_int_equal(sim->counts.walked.most, 0);
	assert_int_equal(decisions.plans + decisions.cut_ins + decisions.misfits, 0);
}

/* The idler's domain is one that they may use, so it has to look at them. */
static void tasks_that_a_cpu_may_not_run_count_as_walked(void **state)
{
	sim_boot(4, 2, 0);
	sim_divide((unsigned int[]){ 2, 2, 0 });
	for (unsigned int i = 0; i < 12; i++)
		sim_pin(sim_add_thread(ROOT, COMPUTES), 0, 3);
	sim_pin(sim_add_thread(ROOT, NAPS), 3, 1);
	sim->threads[12].rest_ns = MSEC;
	settle_and_measure(SECOND);
	assert_true(sim->counts.walked.most >= 3);
}

static void a_running_vm_follows_a_new_cpuset_and_a_new_weight(void **state)
{
	struct sim_vm *vm;

	sim_boot(4, 1, 0);
	settings.share_by = SHARE_BY_VM;
	vm = add_guest(4, COMPUTES, 100);
	add_guest(4, COMPUTES, 100);
	sim_run(500 * MSEC);
	sim->groups[vm->group].weight = 300;
	settle_and_measure(2 * SECOND);
	assert_near(vm_cpus(vm), 3, 0.02);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		sim_pin(vcpu, 3, 1);
	settle_and_measure(SECOND);
	assert_near(vm_cpus(vm), 1, 0.02);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(a_move_costs_by_its_distance_and_the_factor),
		sim_test(a_short_run_loses_no_more_than_half_its_time),
		sim_test(vcpus_that_take_turns_on_a_cpu_pay_for_it),
		sim_test(a_busy_sibling_slows_a_thread),
		sim_test(an_idle_vcpu_wakes_for_each_tick),
		sim_test(a_vcpu_polls_through_short_halts_while_it_is_alone),
		sim_test(pause_exits_and_ipis_reach_the_core_and_boosts_pay),
		sim_test(cpus_race_for_tasks_and_none_is_left_idle_by_it),
		sim_test(the_watch_sees_a_cpu_that_idles_beside_work),
		sim_test(the_core_counts_the_moves_that_the_hardware_sees),
		sim_test(a_quiet_host_searches_and_decides_nothing),
		sim_test(tasks_that_a_cpu_may_not_run_count_as_walked),
		sim_test(a_running_vm_follows_a_new_cpuset_and_a_new_weight),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
