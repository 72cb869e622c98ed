// SPDX-License-Identifier: GPL-2.0-only
/* A guest whose vCPUs depend on each other does as much work as its share allows. */
#include <math.h>

#include "check.h"
#include "sched/sched.h"

static const enum behaviour dependent[] = { SPINS, BLOCKS, PASSES };

/* Steps for each second of CPU time, and the CPUs that it then uses. */
struct alone {
	double steps, cpus;
};

static struct alone run_alone(unsigned int nr_vcpus, enum behaviour behaviour)
{
	const struct sim_vm *vm;

	sim_boot(nr_vcpus, 1, 0);
	vm = add_guest(nr_vcpus, behaviour, 100);
	sim_run(20 * MSEC);
	sim_measure(200 * MSEC);
	return (struct alone){ vm->nr_steps / 0.2 / vm_cpus(vm), vm_cpus(vm) };
}

static double part_of_limit(const struct sim_vm *vm, struct alone alone)
{
	const double seconds = (double)(sim->now - sim->measured_from) / SECOND;

	return vm->nr_steps / seconds / alone.steps / fmin(alone.cpus, owed_cpus(vm));
}

static void the_oracle_knows_what_can_be_packed(void **state)
{
	sim_boot(8, 1, 0);
	add_guest(5, SPINS, 100);
	add_guest(5, SPINS, 100);
	assert_near(ideal_packing(), 5.0 / 8, 0.01);
	add_guest(3, SPINS, 100);
	add_guest(3, SPINS, 100);
	assert_near(ideal_packing(), 1, 0.01);
}

static void beside_busy_neighbours(void **state)
{
	array_for_each(behaviour, dependent, ARRAY_SIZE(dependent)) {
		const struct alone alone = run_alone(8, *behaviour);

		for (unsigned int seed = 0; seed < 6; seed++) {
			const struct sim_vm *vm;

			sim_boot(16, 1, seed);
			vm = add_guest(8, *behaviour, 100);
			add_neighbours(16 * (2 + seed % 3), 8, COMPUTES);
			settle_and_measure(2 * SECOND);
			assert_between(part_of_limit(vm, alone),
				       ideal_packing() >= 0.97 ? 0.95 : 0.9 * ideal_packing(),
				       1.05);
		}
	}
}

static void when_every_guest_spins(void **state)
{
	const double steps = run_alone(1, SPINS).steps;

	for (unsigned int seed = 0; seed < 6; seed++) {
		sim_boot(16, 1, seed);
		add_neighbours(16 * (2 + seed % 3), 8, SPINS);
		settle_and_measure(2 * SECOND);
		array_for_each(vm, sim->vms, sim->nr_vms)
			assert_between(part_of_limit(vm, (struct alone){ steps / vm->nr_vcpus, 8 }),
				       ideal_packing() >= 0.97 ? 0.95 : 0.9 * ideal_packing(),
				       1.05);
	}
}

static void beside_half_idle_neighbours(void **state)
{
	array_for_each(behaviour, dependent, ARRAY_SIZE(dependent)) {
		const struct alone alone = run_alone(8, *behaviour);

		for (unsigned int seed = 0; seed < 3; seed++) {
			const struct sim_vm *vm;

			sim_boot(16, 1, seed);
			vm = add_guest(8, *behaviour, 100);
			add_neighbours(24, 8, COMPUTES);
			while (sim->nr_threads < 40 + 8 * seed)
				sim_set_pace(add_guest(draw(1, 6), BURSTS, 100), 2 * MSEC,
					     draw(2, 10) * MSEC);
			settle_and_measure(2 * SECOND);
			assert_between(part_of_limit(vm, alone), 0.9, 1.1);
		}
	}
}

static void on_a_host_where_every_vcpu_is_pinned(void **state)
{
	static const unsigned int widths[] = { 6, 5, 3, 3, 2, 2, 1 };

	array_for_each(behaviour, dependent, ARRAY_SIZE(dependent)) {
		const struct alone alone = run_alone(8, *behaviour);
		const struct sim_vm *vm;

		sim_boot(16, 1, 0);
		vm = add_guest(8, *behaviour, 100);
		array_for_each(width, widths, ARRAY_SIZE(widths))
			add_guest(*width, COMPUTES, 100);
		for (unsigned int i = 0; i < sim->nr_threads; i++)
			sim_pin(&sim->threads[i], i % 16, 1);
		settle_and_measure(2 * SECOND);
		/* It shares each of its CPUs with one other vCPU. */
		assert_near(vm->nr_steps / 2.0, alone.steps * fmin(alone.cpus, 4), 0.05);
	}
}

static void a_mix_that_cannot_be_packed(void **state)
{
	static const unsigned int mixes[][3] = {
		{ 16, 12, 12 }, { 8, 8, 2 }, { 8, 5, 5 }, { 4, 4, 1 }
	};

	array_for_each(mix, mixes, ARRAY_SIZE(mixes)) {
		const struct alone alone = run_alone((*mix)[1], SPINS);
		const struct sim_vm *vm;

		sim_boot((*mix)[0], 1, 0);
		vm = add_guest((*mix)[1], SPINS, 100);
		add_guest((*mix)[2], COMPUTES, 100);
		settle_and_measure(2 * SECOND);
		assert_true(ideal_packing() < 0.97);
		assert_between(part_of_limit(vm, alone), 0.9 * ideal_packing(), 1);
		assert_shares(0.02);
	}
}

static void on_several_caches_and_wider_than_one(void **state)
{
	static const unsigned int hosts[][3] = { { 40, 2, 8 }, { 96, 6, 8 }, { 96, 6, 24 } };

	array_for_each(host, hosts, ARRAY_SIZE(hosts)) {
		const struct alone alone = run_alone((*host)[2], SPINS);
		const struct sim_vm *vm;

		sim_boot((*host)[0], (*host)[1], 0);
		vm = add_guest((*host)[2], SPINS, 100);
		add_neighbours(2 * (*host)[0], 8, COMPUTES);
		sim_run(2 * SECOND);
		sim_measure(2 * SECOND);
		assert_between(part_of_limit(vm, alone), 0.9, 1.05);
	}
}

static void where_a_cpuset_leaves_out_a_part_of_one_cache(void **state)
{
	const struct alone alone = run_alone(8, SPINS);

	for (unsigned int seed = 0; seed < 3; seed++) {
		const struct sim_vm *vm;

		sim_boot(32, 2, seed);
		vm = add_guest(8, SPINS, 100);
		add_neighbours(28 * (2 + seed), 8, COMPUTES);
		keep_all_off(4);
		settle_and_measure(2 * SECOND);
		assert_between(part_of_limit(vm, alone) * 32 / 28, 0.95, 1.05);
	}
}

/* Its neighbours must then divide exactly among the caches, or it fills their gaps. */
static void as_wide_as_a_host_of_small_caches(void **state)
{
	const struct alone alone = run_alone(32, SPINS);
	const unsigned int nr_hosts = hosts_to_sweep(8);
	double mean = 0, least = INFINITY;

	for (unsigned int seed = 0; seed < nr_hosts; seed++) {
		const struct sim_vm *vm;

		sim_boot(32, 4, seed);
		vm = add_guest(32, SPINS, 100);
		add_neighbours(64, 8, COMPUTES);
		settle_and_measure(2 * SECOND);
		mean += part_of_limit(vm, alone) / nr_hosts;
		least = fmin(least, part_of_limit(vm, alone));
	}
	print_message("its part of the limit: mean %.2f, least %.2f\n", mean, least);
	assert_between(mean, 0.6, 1.05);
}

static void a_wide_vm_that_fits_a_node_is_planned_there(void **state)
{
	struct vm vm = { .nr_vcpus = 16 };

	sim_boot(48, 6, 0);
	for (unsigned int domain = 0; domain < 6; domain++)
		settings.layout.domains[domain].kin = domain < 3 ? 0x07 : 0x38;
	for (vm.home = 1; vm.home <= 6; vm.home++) {
		assert_int_equal(domain_at(&vm, 0) / 3, (vm.home - 1) / 3);
		assert_int_equal(domain_at(&vm, 1) / 3, (vm.home - 1) / 3);
	}
}

static void a_vm_that_is_repinned_into_one_cache_is_no_longer_wide(void **state)
{
	struct sim_vm *vm;

	sim_boot(16, 2, 0);
	vm = add_guest(4, SPINS, 100);
	add_neighbours(32, 4, COMPUTES);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		sim_pin(vcpu, 6, 4);
	sim_run(200 * MSEC);
	assert_int_equal(span_of(&vm->vm), 2);
	vm->vm.home = 1;
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus) {
		vcpu->task.facts.cpus.words[0] = 0xff;
		sched_affinity_changed(&vcpu->task);
		migrate(&vcpu->task, 0);
		consult_plan(&vcpu->task);
	}
	assert_int_equal(span_of(&vm->vm), 1);
}

static double stacked_part(unsigned int mechanisms)
{
	unsigned int nr_stacked = 0;

	sim_boot(8, 1, 0);
	settings.mechanisms = mechanisms;
	add_guest(4, COMPUTES, 100);
	add_neighbours(20, 4, COMPUTES);
	sim_set_pace(add_guest(4, BURSTS, 100), MSEC, 4 * MSEC);
	for (unsigned int look = 0; look < 500; look++) {
		__u64 cpus = 0;

		sim_run(3 * MSEC);
		array_for_each(vcpu, sim->vms->vcpus, 4)
			cpus |= bitmap_bit(vcpu->task.place.cpu);
		nr_stacked += count_bits(cpus) < 4;
	}
	return nr_stacked / 500.0;
}

static void without_a_plan_scatter_keeps_siblings_apart(void **state)
{
	assert_between(stacked_part(0) / stacked_part(MECHANISM_BIT(MECHANISM_SCATTER)), 3,
		       INFINITY);
}

static void a_vm_that_is_left_out_is_not_planned_and_keeps_its_share(void **state)
{
	const struct alone alone = run_alone(8, SPINS);
	const struct sim_vm *vm;

	sim_boot(16, 1, 0);
	settings.mechanisms &= ~MECHANISM_BIT(MECHANISM_COSCHED);
	vm = add_guest(8, SPINS, 100);
	add_neighbours(43, 8, COMPUTES);
	sim_run(300 * MSEC);
	/* Or they would stay in the step in which they began. */
	sim_set_pace(add_guest(4, BURSTS, 100), MSEC, 4 * MSEC);
	settle_and_measure(3 * SECOND);
	assert_between(part_of_limit(vm, alone), 0, 0.7);
	assert_near(vm_cpus(vm), owed_cpus(vm), 0.02);

	sim_boot(16, 1, 0);
	vm = add_guest(8, COMPUTES, 100);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		vcpu->task.facts.mechanisms = 0;
	add_neighbours(48, 8, SPINS);
	settle_and_measure(3 * SECOND);
	assert_shares(0.02);
}

static void short_sleeps_gain_no_share_and_break_no_gang(void **state)
{
	const struct alone alone = run_alone(8, SPINS);
	const struct sim_vm *vm;
	struct sim_vm *cheat;

	sim_boot(16, 1, 0);
	vm = add_guest(8, SPINS, 100);
	cheat = add_guest(8, NAPS, 100);
	sim_set_pace(cheat, 300 * USEC, STEP_NS);
	add_neighbours(40, 8, COMPUTES);
	settle_and_measure(3 * SECOND);
	assert_between(vm_cpus(cheat), 0, 1.02 * owed_cpus(cheat));
	assert_between(part_of_limit(vm, alone), 0.9, 1.05);
}

static void idle_vcpus_win_no_slots_for_busy_ones(void **state)
{
	const struct sim_vm *cheat;

	sim_boot(16, 1, 0);
	settings.share_by = SHARE_BY_VM;
	cheat = add_guest(8, DECOYS, 100);
	array_for_each(vcpu, cheat->vcpus, 4)
		vcpu->behaviour = HIDES;
	for (unsigned int i = 0; i < 11; i++)
		add_guest(4, COMPUTES, 100);
	settle_and_measure(3 * SECOND);
	assert_between(vm_cpus(cheat), 0.1, 1.02 * 16 / 12);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(the_oracle_knows_what_can_be_packed),
		plain_test(beside_busy_neighbours),
		sim_test(when_every_guest_spins),
		sim_test(beside_half_idle_neighbours),
		plain_test(on_a_host_where_every_vcpu_is_pinned),
		sim_test(a_mix_that_cannot_be_packed),
		sim_test(on_several_caches_and_wider_than_one),
		sim_test(where_a_cpuset_leaves_out_a_part_of_one_cache),
		sim_test(as_wide_as_a_host_of_small_caches),
		sim_test(a_wide_vm_that_fits_a_node_is_planned_there),
		sim_test(a_vm_that_is_repinned_into_one_cache_is_no_longer_wide),
		sim_test(without_a_plan_scatter_keeps_siblings_apart),
		sim_test(a_vm_that_is_left_out_is_not_planned_and_keeps_its_share),
		sim_test(idle_vcpus_win_no_slots_for_busy_ones),
		sim_test(short_sleeps_gain_no_share_and_break_no_gang),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
