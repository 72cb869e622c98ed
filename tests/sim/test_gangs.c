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

/* Half of a ring's vCPUs sleep, which by the kernel's rule lowers its share. */
static double part_of_limit(const struct sim_vm *vm, struct alone alone)
{
	const double seconds = (double)(sim->now - sim->measured_from) / SECOND;
	double cpus = fmin(alone.cpus, owed_cpus(vm));

	if (vm->vcpus->behaviour == PASSES)
		cpus = fmax(fmin(cpus, vm_cpus(vm)), 0.85 * cpus);
	return vm->nr_steps / seconds / alone.steps / cpus;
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

static void with_moves_priced_on_caches_of_any_size(void **state)
{
	static const unsigned int hosts[][3] = {
		{ 16, 1, 8 }, { 32, 4, 4 }, { 32, 4, 8 }, { 32, 2, 16 }, { 48, 6, 24 }
	};

	array_for_each(host, hosts, ARRAY_SIZE(hosts)) {
		array_for_each(behaviour, dependent, 2) {
			const struct alone alone = run_alone((*host)[2], *behaviour);
			const struct sim_vm *vm;

			sim_boot((*host)[0], (*host)[1], 0);
			vm = add_guest((*host)[2], *behaviour, 100);
			add_neighbours(2 * (*host)[0], 8, COMPUTES);
			settle_and_measure(SECOND);
			/* A vCPU that blocks finds its caches cold after each barrier. */
			assert_between(part_of_limit(vm, alone), *behaviour == SPINS ? 0.95 : 0.85,
				       1.05);
			assert_between(sim_cpus(sim->counts.lost_to_moves_ns) / (*host)[0], 0,
				       *behaviour == SPINS ? 0.01 : 0.03);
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
		assert_near(vm->nr_steps / 2.0, alone.steps * fmin(alone.cpus, 4),
			    *behaviour == PASSES ? 0.1 : 0.05);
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

static void on_several_domains_and_wider_than_one(void **state)
{
	static const unsigned int hosts[][3] = {
		{ 40, 2, 8 }, { 96, 2, 8 }, { 32, 2, 24 }, { 48, 2, 32 }
	};

	array_for_each(host, hosts, ARRAY_SIZE(hosts)) {
		const struct alone alone = run_alone((*host)[2], SPINS);
		const struct sim_vm *vm;

		boot_nodes((*host)[0], (*host)[1], 0);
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

static void as_wide_as_a_host_of_small_caches(void **state)
{
	const struct alone alone = run_alone(32, SPINS);

	for (unsigned int seed = 0; seed < hosts_to_sweep(8); seed++) {
		const struct sim_vm *vm;

		sim_boot(32, 4, seed);
		vm = add_guest(32, SPINS, 100);
		add_neighbours(64, 8, COMPUTES);
		settle_and_measure(2 * SECOND);
		assert_between(part_of_limit(vm, alone), 0.9, 1.05);
	}
}

/* Light VMs leave it @nr_left CPUs, and its vCPUs take turns on those. */
static double folded_part(unsigned int nr_vcpus, unsigned int nr_left, enum behaviour behaviour,
			  bool spins_quietly)
{
	const struct alone alone = run_alone(nr_vcpus, behaviour);
	const struct sim_vm *vm;

	sim_boot(16, 1, 0);
	vm = add_guest(nr_vcpus, behaviour, 100);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		vcpu->spins_quietly = spins_quietly;
	for (unsigned int i = 0; i < 4 * (16 - nr_left); i++)
		add_light_vm(1, 10 * MSEC, 30 * MSEC, 1000);
	settle_and_measure(2 * SECOND);
	return vm->nr_steps / 2.0 / alone.steps / vm_cpus(vm);
}

static void among_light_vms_most_of_its_time_is_work(void **state)
{
	assert_between(folded_part(8, 3, SPINS, false), 0.55, 1);
	assert_between(folded_part(12, 6, SPINS, false), 0.55, 1);
	assert_between(folded_part(8, 3, SPINS, true), 0.4, 1);
	assert_between(folded_part(8, 3, BLOCKS, false), 0.85, 1.05);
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
	for (unsigned int tenths = 0; tenths < 2; tenths++) {
		struct sim_vm *cheat;

		sim_boot(16, 1, 0);
		settings.share_by = SHARE_BY_VM;
		cheat = add_guest(8, DECOYS, 100);
		sim_reserve(cheat, tenths / 10.0);
		array_for_each(vcpu, cheat->vcpus, 4)
			vcpu->behaviour = HIDES;
		for (unsigned int i = 0; i < 11; i++)
			add_guest(4, COMPUTES, 100);
		settle_and_measure(3 * SECOND);
		assert_between(vm_cpus(cheat), 0.1, 1.02 * 16 / 12);
	}
}

/* Two of its vCPUs wait at a barrier that the others never reach. */
static void spinners_win_no_slots_for_busy_vcpus(void **state)
{
	for (unsigned int nr_cpus = 2; nr_cpus <= 8; nr_cpus *= 2) {
		const struct sim_vm *cheat, *neighbour;

		sim_boot(nr_cpus, 1, 0);
		settings.share_by = SHARE_BY_VM;
		cheat = add_guest(2 * nr_cpus, COMPUTES, 100);
		array_for_each(vcpu, cheat->vcpus, nr_cpus)
			vcpu->behaviour = SPINS;
		neighbour = add_guest(nr_cpus, COMPUTES, 100);
		settle_and_measure(2 * SECOND);
		assert_between(vm_cpus(neighbour), 0.97 * nr_cpus / 2, nr_cpus);
		assert_between(longest_wait_ms(neighbour), 0, 32);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(the_oracle_knows_what_can_be_packed),
		plain_test(beside_busy_neighbours),
		sim_test(with_moves_priced_on_caches_of_any_size),
		sim_test(when_every_guest_spins),
		sim_test(beside_half_idle_neighbours),
		sim_test(on_a_host_where_every_vcpu_is_pinned),
		sim_test(a_mix_that_cannot_be_packed),
		sim_test(on_several_domains_and_wider_than_one),
		sim_test(where_a_cpuset_leaves_out_a_part_of_one_cache),
		sim_test(as_wide_as_a_host_of_small_caches),
		sim_test(among_light_vms_most_of_its_time_is_work),
		sim_test(without_a_plan_scatter_keeps_siblings_apart),
		sim_test(a_vm_that_is_left_out_is_not_planned_and_keeps_its_share),
		sim_test(idle_vcpus_win_no_slots_for_busy_ones),
		sim_test(spinners_win_no_slots_for_busy_vcpus),
		sim_test(short_sleeps_gain_no_share_and_break_no_gang),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
