// SPDX-License-Identifier: GPL-2.0-only
/* How long tasks wait, on a host that behaves and on one that does not. */
#include "check.h"
#include "sched/sched.h"

static void a_busy_vcpu_that_is_owed_a_quarter_of_a_cpu(void **state)
{
	for (unsigned int seed = 0; seed < 5; seed++) {
		sim_boot(16, 1, seed);
		add_neighbours(64, 8, COMPUTES);
		sim->long_wait_ns = 32 * MSEC + STEP_NS;
		settle_and_measure(3 * SECOND);
		assert_between(part_of_waits_that_were_long(sim->threads, 64), 0, 0.001);
	}
}

static struct sim_thread *napping(struct sim_thread *thread)
{
	thread->work_ns = 100 * USEC;
	thread->rest_ns = 3100 * USEC;
	return thread;
}

static void a_light_task_of_the_host_interrupts_gangs(void **state)
{
	struct sim_thread *light;

	sim_boot(16, 1, 0);
	add_neighbours(64, 8, SPINS);
	light = napping(sim_add_thread(sim_add_group(ROOT, 100), NAPS));
	sim_pin(napping(sim_add_thread(ROOT, NAPS)), 3, 1);
	sim->long_wait_ns = MSEC;
	settle_and_measure(3 * SECOND);
	assert_between(part_of_waits_that_were_long(light, 2), 0, 0.001);
}

static void a_kernel_thread_does_so_whatever_it_did_last(void **state)
{
	struct sim_thread *worker;

	sim_boot(16, 1, 0);
	add_neighbours(64, 8, SPINS);
	worker = sim_add_thread(ROOT, NAPS);
	worker->task.facts.is_kthread = true;
	worker->work_ns = MSEC;
	worker->rest_ns = 100 * MSEC;
	sim_pin(worker, 3, 1);
	sim_run(500 * MSEC);
	for (unsigned int wakeup = 0; wakeup < 20; wakeup++) {
		while (worker->runnable)
			sim_run(STEP_NS);
		sim_run(worker->wake_at - sim->now + 5 * STEP_NS);
		assert_int_equal(worker->task.place.state, TASK_RUNNING);
	}
}

static double long_waits_of_a_light_vcpu(unsigned int mechanisms, enum vm_class class)
{
	struct sim_thread *vcpu;

	sim_boot(8, 1, 0);
	settings.mechanisms = mechanisms;
	for (unsigned int i = 0; i < 3; i++)
		add_guest(8, COMPUTES, 100);
	vcpu = napping(add_guest(1, NAPS, 100)->vcpus);
	vcpu->task.facts.vm_class = class;
	sim->long_wait_ns = MSEC / 2;
	settle_and_measure(2 * SECOND);
	return part_of_waits_that_were_long(vcpu, 1);
}

static void a_light_vcpu_does_so_by_io_or_by_its_class(void **state)
{
	const unsigned int no_io = ALL_MECHANISMS & ~MECHANISM_BIT(MECHANISM_IO);

	assert_between(long_waits_of_a_light_vcpu(ALL_MECHANISMS, CLASS_NORMAL), 0, 0.001);
	assert_between(long_waits_of_a_light_vcpu(no_io, CLASS_LATENCY), 0, 0.001);
	assert_between(long_waits_of_a_light_vcpu(no_io, CLASS_NORMAL), 0.25, 1);
	assert_between(long_waits_of_a_light_vcpu(ALL_MECHANISMS, CLASS_THROUGHPUT), 0.25, 1);
}

static void a_task_that_is_owed_nothing_runs_by_the_deadline(void **state)
{
	const struct sim_vm *starved;

	sim_boot(2, 1, 0);
	starved = sim_add_vm(sim_add_group(sim_add_group(ROOT, 1), 1), 4, COMPUTES);
	add_guest(4, COMPUTES, 10000);
	sim_measure(12 * SECOND);
	assert_between(longest_wait_ms(starved), 1000, 3000);
	array_for_each(vcpu, starved->vcpus, starved->nr_vcpus)
		assert_true(vcpu->nr_waits >= 4);
}

/* Its sibling has a CPU to itself, and so keeps the VM above its floor. */
static void so_does_one_that_was_queued_for_its_floor(void **state)
{
	struct sim_vm *starved;

	sim_boot(2, 1, 0);
	starved = sim_add_vm(sim_add_group(sim_add_group(ROOT, 1), 1), 3, COMPUTES);
	sim_reserve(starved, 0.9);
	add_guest(2, COMPUTES, 10000);
	array_for_each(thread, sim->threads, sim->nr_threads)
		sim_pin(thread, 0, 1);
	sim_run(100 * MSEC);
	sim_pin(starved->vcpus, 1, 1);
	sim_measure(25 * SECOND);
	assert_between(longest_wait_ms(starved), 0, 3000);
}

static void so_does_one_whose_cpu_a_real_time_task_has_taken(void **state)
{
	const struct sim_vm *starved;

	sim_boot(4, 1, 0);
	starved = sim_add_vm(sim_add_group(sim_add_group(ROOT, 1), 1), 4, COMPUTES);
	add_guest(8, COMPUTES, 10000);
	sim_run(500 * MSEC);
	sim->cpus[starved->vcpus->task.place.cpu].taken_until = sim->now + 30 * SECOND;
	sim_measure(25 * SECOND);
	assert_between(longest_wait_ms(starved), 0, 3000);
}

static void lost_timers_stop_no_task(void **state)
{
	sim_boot(8, 2, 0);
	sim->loses_timers = true;
	sim_set_quota(sim_add_group(ROOT, 100), 0.5, 0);
	sim_add_vm(1, 2, COMPUTES);
	add_neighbours(24, 4, BLOCKS);
	settle_and_measure(5 * SECOND);
	array_for_each(vm, sim->vms, sim->nr_vms) {
		assert_between(longest_wait_ms(vm), 0, 250);
		assert_near(vm_cpus(vm), owed_cpus(vm), 0.3);
	}
}

static void work_leaves_a_cpu_that_a_real_time_task_takes(void **state)
{
	sim_boot(8, 1, 0);
	add_neighbours(24, 8, COMPUTES);
	sim_run(500 * MSEC);
	sim->cpus[0].taken_until = sim->cpus[5].taken_until = sim->now + 10 * SECOND;
	sim_measure(3 * SECOND);
	array_for_each(vm, sim->vms, sim->nr_vms) {
		assert_between(longest_wait_ms(vm), 0, 100);
		assert_near(vm_cpus(vm), owed_cpus(vm) * 6 / 8, 0.03);
	}
}

static void two_vms_share_the_one_cpu_that_is_left(void **state)
{
	for (unsigned int seed = 0; seed < 4; seed++) {
		sim_boot(2, 1, seed);
		add_guest(2, COMPUTES, 100);
		add_guest(2, COMPUTES, 100);
		sim_run((100 + seed) * MSEC);
		sim->cpus[0].taken_until = sim->now + 10 * SECOND;
		settle_and_measure(2 * SECOND);
		array_for_each(thread, sim->threads, 4)
			assert_near(sim_cpus(thread->ran_ns), 0.25, 0.03);
	}
}

static void the_clock_speed_rises_at_once_and_falls_slowly(void **state)
{
	assert_int_equal(speed_load(0, SLOT_NS, SLOT_NS), ONE);
	assert_in_range(speed_load(ONE, 0, SLOT_NS), ONE / 2, ONE - 1);
	assert_int_equal(speed_load(ONE, 0, SECOND), 0);
}

static void a_host_that_has_room_again_sets_no_timer(void **state)
{
	sim_boot(16, 2, 0);
	add_neighbours(16, 8, COMPUTES);
	sim_set_pace(add_guest(8, FINISHES, 100), 50 * MSEC, 0);
	settle_and_measure(SECOND);
	assert_int_equal(sim->nr_timers, 0);
	assert_int_equal(sim->nr_switches, 0);
	assert_int_equal(sim->idle_ns, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(a_busy_vcpu_that_is_owed_a_quarter_of_a_cpu),
		sim_test(a_light_task_of_the_host_interrupts_gangs),
		sim_test(a_kernel_thread_does_so_whatever_it_did_last),
		sim_test(a_light_vcpu_does_so_by_io_or_by_its_class),
		sim_test(a_task_that_is_owed_nothing_runs_by_the_deadline),
		sim_test(so_does_one_that_was_queued_for_its_floor),
		sim_test(so_does_one_whose_cpu_a_real_time_task_has_taken),
		sim_test(lost_timers_stop_no_task),
		sim_test(work_leaves_a_cpu_that_a_real_time_task_takes),
		sim_test(two_vms_share_the_one_cpu_that_is_left),
		sim_test(the_clock_speed_rises_at_once_and_falls_slowly),
		sim_test(a_host_that_has_room_again_sets_no_timer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
