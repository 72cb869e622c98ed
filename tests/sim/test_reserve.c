// SPDX-License-Identifier: GPL-2.0-only
/* A reservation is a floor, whatever the weights. */
#include "check.h"

#define HEAVY 10000

static struct sim_vm *add_reserved(unsigned int nr_vcpus, enum behaviour behaviour, double cpus)
{
	struct sim_vm *vm = add_guest(nr_vcpus, behaviour, 100);

	sim_reserve(vm, cpus);
	return vm;
}

static void add_heavy(unsigned int load)
{
	while (sim->nr_threads < load * settings.layout.nr_cpus)
		add_guest(draw(1, 8), COMPUTES, HEAVY);
}

static void assert_floors_in_each_second(int nr_seconds)
{
	while (nr_seconds--) {
		sim_measure(SECOND);
		array_for_each(vm, sim->vms, sim->nr_vms)
			if (vm->vm.floor.reserve)
				assert_near(vm_cpus(vm), (double)vm->vm.floor.reserve / RESERVE_CPU,
					    0.02);
	}
}

static void it_holds_in_every_second(void **state)
{
	for (unsigned int seed = 1; seed <= 6; seed++) {
		boot_nodes(16, 1 + seed % 2, seed);
		if (seed == 6)
			settings.mechanisms = 0;
		add_reserved(4, SPINS, 2.5);
		add_reserved(1, COMPUTES, 0.5);
		add_reserved(2, COMPUTES, 1.9);
		add_heavy(seed == 5 ? 12 : 4);
		sim_run(500 * MSEC);
		assert_floors_in_each_second(3);
	}
}

static void most_of_the_host_can_be_reserved(void **state)
{
	for (unsigned int nr_nodes = 1; nr_nodes <= 2; nr_nodes++) {
		boot_nodes(16, nr_nodes, 1);
		for (int i = 0; i < 6; i++)
			add_reserved(4, COMPUTES, 2.4);
		add_heavy(4);
		sim_run(2 * SECOND);
		assert_floors_in_each_second(3);
	}
}

static void most_of_a_cpuset_can_too(void **state)
{
	for (unsigned int seed = 1; seed <= 4; seed++) {
		sim_boot(16, 2, seed);
		for (int i = 0; i < 7; i++)
			add_reserved(2, COMPUTES, 1.4);
		add_heavy(3);
		keep_all_off(4);
		sim_run(2 * SECOND);
		sim_measure(SECOND);
		array_for_each(vm, sim->vms, 7)
			assert_between(vm_cpus(vm), 0.98 * 1.4, 2);
	}
}

static void it_holds_for_a_vm_that_is_wider_than_a_node(void **state)
{
	boot_nodes(16, 2, 1);
	add_reserved(12, COMPUTES, 6);
	add_heavy(4);
	sim_run(SECOND);
	assert_floors_in_each_second(3);
}

static void it_holds_against_heavy_vms_that_are_wider_than_a_node(void **state)
{
	for (unsigned int seed = 1; seed <= 8; seed++) {
		boot_nodes(32, 4, seed);
		for (int i = 0; i < 4; i++)
			add_reserved(4, COMPUTES, 3);
		while (sim->nr_threads < 96)
			add_guest(draw(1, 24), COMPUTES, HEAVY);
		sim_run(2 * SECOND);
		assert_floors_in_each_second(1);
	}
}

/* Two that start on one node do not fit there, and neither ever waits of its own accord. */
static void whole_vcpus_move_to_a_node_with_room(void **state)
{
	for (unsigned int seed = 0; seed < 8; seed++) {
		boot_nodes(32, 4, seed);
		for (int i = 0; i < 3; i++)
			add_reserved(6, COMPUTES, 6);
		while (sim->nr_threads < 80)
			add_guest(draw(1, 8), COMPUTES, seed % 2 ? HEAVY : 100);
		sim_run(2 * SECOND);
		sim_measure(SECOND);
		array_for_each(vm, sim->vms, 3)
			assert_near(vm_cpus(vm), 6, 0.02);
	}
}

static void it_adds_nothing_to_a_larger_share(void **state)
{
	sim_boot(16, 1, 1);
	add_reserved(4, COMPUTES, 1.5);
	add_neighbours(32, 4, COMPUTES);
	settle_and_measure(3 * SECOND);
	assert_shares(0.03);
}

static void what_it_leaves_goes_to_others(void **state)
{
	struct sim_vm *vm;

	sim_boot(8, 1, 1);
	vm = add_reserved(4, BURSTS, 3);
	sim_set_pace(vm, 2 * MSEC, 6 * MSEC);
	add_heavy(4);
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(vm), 1, 0.02);
	assert_between(sim_cpus(sim->idle_ns), 0, 0.05);
}

static void its_quota_still_binds(void **state)
{
	unsigned int group;
	struct sim_vm *vm;

	sim_boot(8, 1, 1);
	group = sim_add_group(ROOT, 100);
	sim_set_quota(group, 1, 0);
	vm = sim_add_vm(group, 4, COMPUTES);
	sim_reserve(vm, 3);
	add_heavy(4);
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(vm), 1, 0.02);
}

static void its_vcpus_share_it_within_a_cpuset(void **state)
{
	struct sim_vm *vm;

	sim_boot(8, 1, 1);
	vm = add_reserved(4, COMPUTES, 1.8);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		sim_pin(vcpu, 0, 2);
	add_heavy(4);
	sim_run(500 * MSEC);
	assert_floors_in_each_second(2);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		assert_near(sim_cpus(vcpu->ran_ns), 0.45, 0.15);
}

/* Its weight would give it a hundredth of the host. */
static void a_service_gets_its_floor_and_no_more_however_many_threads_it_has(void **state)
{
	for (unsigned int nr_threads = 2; nr_threads <= 128; nr_threads *= 4) {
		unsigned int service;

		sim_boot(16, 2, 0);
		add_neighbours(32, 8, COMPUTES);
		service = sim_add_group(ROOT, 1);
		sim->service_floors[service].reserve = 3 * RESERVE_CPU / 2;
		add_threads(sim_add_group(service, 100), nr_threads);
		settle_and_measure(5 * SECOND);
		assert_near(group_cpus(service), 1.5, 0.03);
	}
}

static double steal_of(const struct sim_vm *vm)
{
	__u64 ran_ns = 0, waited_ns = 0;

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		ran_ns += vcpu->ran_ns;
		waited_ns += vcpu->waited_ns;
	}
	return (double)waited_ns / (ran_ns + waited_ns);
}

static void a_vm_that_has_reserved_all_hardly_waits(void **state)
{
	for (unsigned int nr_cpus = 8; nr_cpus <= 32; nr_cpus *= 2) {
		for (__u64 work_ns = 300 * USEC; work_ns < SECOND; work_ns *= 10) {
			struct sim_vm *vm;

			sim_boot(nr_cpus, nr_cpus / 8, 0);
			vm = add_light_vm(4, work_ns, work_ns / 2, 100);
			sim_reserve(vm, 4);
			for (unsigned int i = 0; i < nr_cpus; i++)
				add_light_vm(2, (1 + i % 4) * 200 * USEC, 2 * MSEC, 100);
			add_neighbours(sim->nr_threads + 2 * nr_cpus, 8, SPINS);
			settle_and_measure(2 * SECOND);
			/* Each wake-up costs a switch, which tells among the shortest bursts. */
			assert_between(steal_of(vm), 0, work_ns < MSEC ? 0.025 : 0.01);
		}
	}
}

/* Of a VM with a floor and of one without, whose bursts are beside a busy VM of some class. */
static void steal_beside(unsigned int nr_cpus, enum vm_class class, unsigned int seed,
			 double ret[2])
{
	struct sim_vm *db, *web;

	sim_boot(nr_cpus, 1, seed);
	settings.share_by = SHARE_BY_VM;
	db = add_light_vm(nr_cpus / 2, 3 * MSEC, 3 * MSEC, 100);
	sim_reserve(db, nr_cpus / 4.0);
	web = add_light_vm(nr_cpus / 4, 6 * MSEC, 6 * MSEC, 100);
	for (unsigned int i = 0; i < nr_cpus / 2; i++)
		add_light_vm(2, (2 + i % 4) * MSEC, 8 * MSEC, 100);
	sim_set_terms(
		add_guest(nr_cpus, COMPUTES, 100),
		(struct terms){ .class = class, .turn_us = class == CLASS_THROUGHPUT ? 12000 : 0 },
		0);
	settle_and_measure(5 * SECOND);
	ret[0] = steal_of(db);
	ret[1] = steal_of(web);
}

/* On the smallest host, the difference varies between seeds by over half of what is allowed. */
static void long_turns_hardly_make_neighbours_wait_longer(void **state)
{
	for (unsigned int nr_cpus = 4; nr_cpus <= 32; nr_cpus *= 2) {
		const unsigned int nr_seeds = 32 / nr_cpus;
		double usual[2], beside[2], added[2] = {};

		for (unsigned int seed = 0; seed < nr_seeds; seed++) {
			steal_beside(nr_cpus, CLASS_NORMAL, seed, usual);
			steal_beside(nr_cpus, CLASS_THROUGHPUT, seed, beside);
			for (int i = 0; i < 2; i++)
				added[i] += (beside[i] - usual[i]) / nr_seeds;
		}
		for (int i = 0; i < 2; i++)
			assert_between(added[i], -1, 0.02);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(a_service_gets_its_floor_and_no_more_however_many_threads_it_has),
		sim_test(a_vm_that_has_reserved_all_hardly_waits),
		sim_test(long_turns_hardly_make_neighbours_wait_longer),
		sim_test(it_holds_in_every_second),
		sim_test(most_of_the_host_can_be_reserved),
		sim_test(most_of_a_cpuset_can_too),
		sim_test(it_holds_for_a_vm_that_is_wider_than_a_node),
		sim_test(it_holds_against_heavy_vms_that_are_wider_than_a_node),
		sim_test(whole_vcpus_move_to_a_node_with_room),
		sim_test(it_adds_nothing_to_a_larger_share),
		sim_test(what_it_leaves_goes_to_others),
		sim_test(its_quota_still_binds),
		sim_test(its_vcpus_share_it_within_a_cpuset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
