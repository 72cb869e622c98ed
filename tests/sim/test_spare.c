// SPDX-License-Identifier: GPL-2.0-only
/* Spare VMs take what is left over, and nobody else notices them. */
#include "check.h"

#define for_each_size(nr_cpus) for (unsigned int nr_cpus = 4; nr_cpus <= 32; nr_cpus *= 2)

static struct sim_vm *add_spare(unsigned int nr_vcpus, unsigned int weight, double baseline)
{
	struct sim_vm *vm = add_guest(nr_vcpus, COMPUTES, weight);

	sim_set_terms(
		vm, (struct terms){ .class = CLASS_SPARE, .baseline = baseline * RESERVE_CPU }, 0);
	return vm;
}

struct outcome {
	double steps, waited_ms, spare_cpus;
	double free_cpus; /* of the cores on which none of the others ran */
};

/* Light VMs on a host with SMT, with or without spare ones that want all of it. */
static struct outcome light_vms_beside(unsigned int nr_cpus, bool has_spare)
{
	struct outcome outcome = { .free_cpus = nr_cpus };
	unsigned int nr_light;

	sim_boot(nr_cpus, 1 + (nr_cpus > 8), 0);
	sim_shape(2, 0, 0);
	for (unsigned int i = 0; i < nr_cpus / 2; i++)
		add_light_vm(2, (1 + i % 4) * MSEC, 12 * MSEC, 100);
	nr_light = sim->nr_threads;
	for (unsigned int i = 0; has_spare && i < 2; i++)
		add_spare(nr_cpus, 100, 0);
	settle_and_measure(2 * SECOND);
	array_for_each(vcpu, sim->threads, nr_light) {
		outcome.steps += vcpu->nr_steps;
		outcome.waited_ms += (double)vcpu->waited_ns / MSEC;
		outcome.free_cpus -= sim_cpus(2 * vcpu->ran_ns - vcpu->beside_any_ns);
	}
	array_for_each(vcpu, sim->threads + nr_light, sim->nr_threads - nr_light)
		outcome.spare_cpus += sim_cpus(vcpu->ran_ns);
	return outcome;
}

static void others_keep_their_speed_and_spare_vms_get_the_free_cores(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct outcome alone = light_vms_beside(nr_cpus, false);
		const struct outcome beside = light_vms_beside(nr_cpus, true);

		assert_between(beside.steps / alone.steps, 0.97, 1.03);
		assert_between((beside.waited_ms - alone.waited_ms) / beside.steps, -1, 0.02);
		assert_between(beside.spare_cpus / alone.free_cpus, 0.9, 1.03);
	}
}

static void a_spare_vm_leaves_the_whole_core(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *busy, *spare;

		sim_boot(nr_cpus, 1, 0);
		sim_shape(2, 0, 0);
		spare = add_spare(nr_cpus, 10000, 0);
		sim_run(200 * MSEC);
		busy = add_guest(nr_cpus / 4, COMPUTES, 1);
		settle_and_measure(SECOND);
		assert_near(vm_cpus(busy), nr_cpus / 4.0, 0.01);
		assert_near(vm_cpus(spare), nr_cpus / 2.0, 0.02);
		assert_between(sim_cpus(busy->vcpus->beside_any_ns), 0, 0.01);
	}
}

static void spare_vms_share_by_weight(void **state)
{
	for_each_size(nr_cpus)
	{
		for (unsigned int shape = 0; shape < 4; shape++) {
			const bool by_vm = shape % 2;
			const struct sim_vm *light, *heavy;

			boot_nodes(nr_cpus, 1 + shape / 2, 0);
			settings.share_by = by_vm ? SHARE_BY_VM : SHARE_BY_VCPU;
			add_guest(nr_cpus / 4, COMPUTES, 100);
			light = add_spare(2 * nr_cpus, 100, 0);
			heavy = add_spare(nr_cpus, 300, 0);
			settle_and_measure(5 * SECOND);
			assert_near(vm_cpus(heavy) / vm_cpus(light), by_vm ? 3 : 1.5, 0.05);
		}
	}
}

static void on_a_full_host_a_spare_vm_gets_almost_nothing_and_never_stalls(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *spare;

		sim_boot(nr_cpus, 1, 0);
		add_neighbours(2 * nr_cpus, 4, COMPUTES);
		spare = add_spare(nr_cpus, 10000, 0);
		settle_and_measure(3 * SECOND);
		assert_between(vm_cpus(spare) / nr_cpus, 0.0001, 0.002);
		assert_between(longest_wait_ms(spare), 0, 400);
	}
}

static void a_baseline_holds_on_a_full_host_and_the_rest_is_spare(void **state)
{
	for_each_size(nr_cpus)
	{
		const struct sim_vm *vm;

		sim_boot(nr_cpus, 1, 0);
		vm = add_spare(nr_cpus / 2, 100, nr_cpus / 10.0);
		settle_and_measure(SECOND);
		assert_near(vm_cpus(vm), nr_cpus / 2.0, 0.02);
		add_guest(nr_cpus, COMPUTES, 100);
		settle_and_measure(10 * SECOND);
		assert_near(vm_cpus(vm), nr_cpus / 10.0, 0.02);
	}
}

static void a_baseline_is_no_more_than_a_share(void **state)
{
	const struct sim_vm *plain;

	sim_boot(4, 1, 0);
	plain = add_guest(2, COMPUTES, 100);
	for (unsigned int i = 0; i < 7; i++)
		add_spare(2, 100, 1);
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(plain), 0.5, 0.03);
}

static void a_vm_that_ceases_to_be_spare_gets_its_share(void **state)
{
	struct sim_vm *vm;

	sim_boot(4, 1, 0);
	add_guest(4, COMPUTES, 100);
	vm = add_spare(4, 100, 0);
	sim_run(SECOND);
	sim_set_terms(vm, (struct terms){}, 0);
	sim_run(100 * MSEC);
	sim_measure(SECOND);
	assert_near(vm_cpus(vm), 2, 0.03);
}

static void a_vcpu_that_sleeps_through_that_change_wakes_as_an_ordinary_one(void **state)
{
	for (unsigned int is_pinned = 0; is_pinned <= 1; is_pinned++) {
		struct sim_vm *vm;

		sim_boot(4, 1, 0);
		add_guest(4, COMPUTES, 100);
		vm = add_guest(1, NAPS, 100);
		sim_set_pace(vm, 10 * USEC, 2 * SECOND);
		sim_pin(vm->vcpus, 0, is_pinned ? 1 : 4);
		sim_set_terms(vm, (struct terms){ .class = CLASS_SPARE }, 0);
		sim_run(SECOND);
		sim_set_terms(vm, (struct terms){}, 0);
		sim_measure(2 * SECOND);
		assert_int_equal(vm->vcpus->nr_steps, 1);
		assert_between(longest_wait_ms(vm), 0, 4);
	}
}

static void a_killed_spare_vm_ends_promptly(void **state)
{
	struct sim_vm *vm;

	sim_boot(2, 1, 0);
	add_guest(2, COMPUTES, 100);
	vm = add_spare(1, 100, 0);
	sim_run(SECOND);
	sim_kill(vm->vcpus);
	vm->vcpus->burst_ns = 50 * MSEC; /* to free its memory */
	sim_run(500 * MSEC);
	assert_true(vm->vcpus->ended);
}

static void a_spare_vm_keeps_to_its_quota_its_pins_and_its_cores(void **state)
{
	struct sim_vm *capped, *pinned, *sealed;

	sim_boot(8, 1, 0);
	sim_shape(2, 0, 0);
	capped = add_spare(4, 100, 0);
	sim_set_quota(capped->group, 0.5, 0);
	pinned = add_spare(2, 100, 0);
	array_for_each(vcpu, pinned->vcpus, 2)
		sim_pin(vcpu, 0, 1);
	sealed = add_guest(3, COMPUTES, 100);
	sim_set_terms(sealed, (struct terms){ .class = CLASS_SPARE, .whole_cores = true }, 0);
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(capped), 0.5, 0.04);
	assert_between(vm_cpus(pinned), 0.5, 1);
	assert_between(vm_cpus(sealed), 1.5, 3);
	assert_between(sim_cpus(sim->clash_ns), 0, 0.01);
}

static void pinned_spare_vms_neither_hide_nor_outrun_the_others(void **state)
{
	struct sim_vm *starved, *alone, *light, *heavy;

	sim_boot(4, 1, 0);
	sim_pin(add_guest(1, COMPUTES, 100)->vcpus, 0, 1);
	starved = add_spare(2 * MAX_TASKS_WALKED, 100, 0);
	array_for_each(vcpu, starved->vcpus, starved->nr_vcpus)
		sim_pin(vcpu, 0, 1);
	alone = add_light_vm(1, 5 * MSEC, 5 * MSEC, 1);
	sim_set_terms(alone, (struct terms){ .class = CLASS_SPARE }, 0);
	sim_pin(alone->vcpus, 1, 1);
	settle_and_measure(2 * SECOND);
	assert_near(vm_cpus(alone), 0.5, 0.1);

	sim_boot(2, 1, 0);
	sim_pin(add_spare(1, 1, 0)->vcpus, 0, 1);
	light = add_spare(1, 100, 0);
	heavy = add_spare(1, 300, 0);
	sim_pin(light->vcpus, 1, 1);
	sim_pin(heavy->vcpus, 1, 1);
	settle_and_measure(5 * SECOND);
	assert_near(vm_cpus(heavy) / vm_cpus(light), 3, 0.05);
}

static void a_pinned_vm_goes_on_as_spare_when_its_baseline_is_used_up(void **state)
{
	struct sim_vm *vm;

	sim_boot(2, 1, 0);
	vm = add_spare(1, 100, 0.5);
	sim_pin(vm->vcpus, 1, 1);
	settle_and_measure(2 * SECOND);
	assert_near(vm_cpus(vm), 1, 0.02);
}

static void seals_make_spare_vms_switch_no_more_often(void **state)
{
	sim_boot(8, 1, 0);
	sim_shape(2, 0, 0);
	settings.share_by = SHARE_BY_VM;
	for (unsigned int i = 0; i < 2; i++) {
		struct sim_vm *vm = add_guest(1, COMPUTES, 100);

		sim_seal(vm, 0, true);
		sim_pin(vm->vcpus, 0, 1);
	}
	add_spare(16, 100, 0);
	settle_and_measure(SECOND);
	assert_between((double)sim->nr_switches, 1, 8.0 * SECOND / MSEC);
}

static void a_lost_timer_stalls_no_spare_vm(void **state)
{
	const struct sim_vm *spare;

	sim_boot(2, 1, 0);
	sim->loses_timers = true;
	add_guest(2, COMPUTES, 100);
	spare = add_spare(1, 100, 0);
	settle_and_measure(10 * SECOND);
	assert_between(spare->vcpus->nr_waits, 20, 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(others_keep_their_speed_and_spare_vms_get_the_free_cores),
		sim_test(a_spare_vm_leaves_the_whole_core),
		sim_test(spare_vms_share_by_weight),
		sim_test(on_a_full_host_a_spare_vm_gets_almost_nothing_and_never_stalls),
		sim_test(a_baseline_holds_on_a_full_host_and_the_rest_is_spare),
		sim_test(a_baseline_is_no_more_than_a_share),
		sim_test(a_vm_that_ceases_to_be_spare_gets_its_share),
		sim_test(pinned_spare_vms_neither_hide_nor_outrun_the_others),
		sim_test(a_pinned_vm_goes_on_as_spare_when_its_baseline_is_used_up),
		sim_test(seals_make_spare_vms_switch_no_more_often),
		sim_test(a_lost_timer_stalls_no_spare_vm),
		sim_test(a_vcpu_that_sleeps_through_that_change_wakes_as_an_ordinary_one),
		sim_test(a_killed_spare_vm_ends_promptly),
		sim_test(a_spare_vm_keeps_to_its_quota_its_pins_and_its_cores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
