// SPDX-License-Identifier: GPL-2.0-only
/* Threads of a core, cores of two speeds, and CPUs without a tick. */
#include "check.h"

static void boot_smt(unsigned int nr_cpus, unsigned int nr_caches, unsigned int seed)
{
	sim_boot(nr_cpus, nr_caches, seed);
	sim_shape(2, 0, 0);
}

/* Of its CPU time. */
static double beside(const struct sim_vm *vm, bool kin_only)
{
	__u64 ns = 0;

	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		ns += kin_only ? vcpu->beside_kin_ns : vcpu->beside_any_ns;
	return sim_cpus(ns) / vm_cpus(vm);
}

static void idle_cores_come_before_second_threads(void **state)
{
	struct sim_vm *vm;

	boot_smt(16, 1, 1);
	vm = add_guest(8, BURSTS, 100);
	sim_set_pace(vm, 2 * MSEC, MSEC);
	settle_and_measure(SECOND);
	assert_between(beside(vm, false), 0, 0.05);
}

static void whole_cores_keep_other_vms_off_and_are_charged(void **state)
{
	for (unsigned int nr_vcpus = 1; nr_vcpus <= 4; nr_vcpus++) {
		struct sim_vm *vm, *other;

		boot_smt(16, 1, nr_vcpus);
		vm = add_guest(nr_vcpus, COMPUTES, 100);
		other = add_guest(nr_vcpus, COMPUTES, 100);
		add_neighbours(48, 4, COMPUTES);
		sim_seal(vm, 0, true);
		settle_and_measure(3 * SECOND);
		assert_between(sim_cpus(sim->clash_ns) / vm_cpus(vm), 0, 0.01);
		assert_near(vm_cpus(vm) + sim_cpus(sim->idle_ns), vm_cpus(other), 0.03);
		assert_between(sim_cpus(sim->idle_ns), 0, 0.5);
	}
}

static void whole_cores_part_vms_that_already_share_one(void **state)
{
	boot_smt(2, 1, 1);
	add_guest(1, COMPUTES, 100);
	add_guest(1, COMPUTES, 100);
	sim_run(100 * MSEC);
	sim_seal(sim->vms, 0, true);
	settle_and_measure(SECOND);
	assert_between(sim_cpus(sim->clash_ns), 0, 0.01);
}

static void whole_cores_admit_the_hosts_tasks(void **state)
{
	struct sim_vm *vm;

	boot_smt(4, 1, 1);
	vm = add_guest(1, COMPUTES, 100);
	sim_seal(vm, 0, true);
	add_threads(ROOT, 3);
	settle_and_measure(SECOND);
	assert_between(sim_cpus(sim->idle_ns), 0, 0.01);
}

static void vms_with_cookies_keep_their_shares_and_gangs(void **state)
{
	for (unsigned int seed = 1; seed <= 4; seed++) {
		struct sim_vm *spinner;

		boot_smt(16 * (1 + seed / 4), 1 + seed / 4, seed);
		spinner = add_guest(8, SPINS, 100);
		while (sim->nr_threads < 3 * settings.layout.nr_cpus)
			add_guest(2 * draw(1, 3), COMPUTES, 50 * draw(1, 3));
		array_for_each(vm, sim->vms, sim->nr_vms)
			sim_seal(vm, vm - sim->vms + 1, false);
		settle_and_measure(4 * SECOND);
		assert_between(sim_cpus(sim->clash_ns), 0, 0.1);
		assert_between(sim_cpus(sim->idle_ns), 0, 0.02 * settings.layout.nr_cpus);
		assert_shares(0.05);
		assert_between(spinner->nr_steps * 8 * 500e-6 / 4 / vm_cpus(spinner), 0.85, 1);
	}
}

static void weights_hold_between_cookies_pinned_to_one_core(void **state)
{
	struct sim_vm *vms[2];

	boot_smt(4, 1, 1);
	for (unsigned int i = 0; i < 2; i++) {
		vms[i] = add_guest(1, COMPUTES, 100 + 200 * i);
		sim_pin(vms[i]->vcpus, i, 1);
		sim_seal(vms[i], i + 1, false);
	}
	settle_and_measure(3 * SECOND);
	assert_near(vm_cpus(vms[0]), 0.25, 0.04);
	assert_near(vm_cpus(vms[1]), 0.75, 0.04);
}

static void idle_tasks_do_not_evict_each_other_for_ever(void **state)
{
	boot_smt(2, 1, 1);
	for (unsigned int i = 0; i < 2; i++)
		sim_seal(add_guest(1, COMPUTES, 0), i + 1, false);
	settle_and_measure(SECOND);
	assert_between(sim->nr_switches, 1, 4.0 * SECOND / SLOT_NS);
	assert_near(vm_cpus(sim->vms), 0.5, 0.1);
}

static void fast_cores_come_first(void **state)
{
	const __u64 slow = 0x0f;
	struct sim_vm *vm;

	sim_boot(8, 1, 1);
	sim_shape(1, slow, 0);
	for (int i = 0; i < 4; i++)
		sim_add_thread(ROOT, FINISHES)->work_ns = 300 * MSEC;
	sim_run(10 * MSEC);
	vm = add_guest(3, COMPUTES, 100);
	sim_run(100 * MSEC);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		assert_true(slow & bitmap_bit(vcpu->cpu));
	sim_run(300 * MSEC);
	array_for_each(vcpu, vm->vcpus, vm->nr_vcpus)
		assert_false(slow & bitmap_bit(vcpu->cpu));
}

static void a_lone_vcpu_takes_no_ticks_and_still_makes_way(void **state)
{
	struct sim_thread *guest;
	struct sim_vm *vm;

	sim_boot(4, 1, 1);
	sim_shape(1, 0, 0xe);
	vm = add_guest(1, COMPUTES, 100);
	sim_pin(vm->vcpus, 2, 1);
	settle_and_measure(SECOND);
	assert_int_equal(sim->nr_ticks + sim->nr_timers, 0);

	guest = sim_add_thread(sim_add_group(ROOT, 100), FINISHES);
	sim_pin(guest, 2, 1);
	guest->work_ns = 600 * MSEC;
	sim_measure(SECOND);
	assert_near(sim_cpus(guest->ran_ns), 0.5, 0.05);
	settle_and_measure(2 * SECOND);
	assert_int_equal(sim->nr_ticks + sim->nr_timers, 0);
	assert_near(vm->vm.counters.roles[ROLE_VCPU].run_ns, vm->vcpus->exec_ns, 0.25);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(idle_cores_come_before_second_threads),
		sim_test(whole_cores_keep_other_vms_off_and_are_charged),
		sim_test(whole_cores_part_vms_that_already_share_one),
		sim_test(whole_cores_admit_the_hosts_tasks),
		plain_test(vms_with_cookies_keep_their_shares_and_gangs),
		sim_test(weights_hold_between_cookies_pinned_to_one_core),
		sim_test(idle_tasks_do_not_evict_each_other_for_ever),
		sim_test(fast_cores_come_first),
		sim_test(a_lone_vcpu_takes_no_ticks_and_still_makes_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
