// SPDX-License-Identifier: GPL-2.0-only
/* Whom a spinner's time goes to. The lab tests the evidence that only KVM has. */
#include "check.h"
#include "sched/boost.h"

/* Returns the one that runs, of a VM whose vCPUs all have one CPU. */
static struct task *stacked(unsigned int nr_vcpus)
{
	sim_boot(1, 1, 0);
	add_guest(nr_vcpus, COMPUTES, 100);
	sim_run(101 * MSEC + TURN_NS / 2 / STEP_NS * STEP_NS);
	return &sim->cpus[0].current->task;
}

static const struct task *boosted(void)
{
	return env_task(env_cpu(0)->asked.boosted);
}

static void a_receiver_gives_the_cpu_back_once_it_has_answered(void **state)
{
	struct task *sender = stacked(2);
	const struct sim_thread *receiver = &sim->threads[!sender->facts.vcpu_id];
	__u64 ran_ns = 0;

	sched_ipi(sender, receiver->task.facts.vcpu_id);
	assert_true(sched_spin(sender, false, sim->now));
	timer_choose_by(0, sim->now + SOON_NS, sim->now);
	while (sim->cpus[0].current != receiver)
		sim_run(STEP_NS);
	for (; sim->cpus[0].current == receiver; ran_ns += STEP_NS)
		sim_run(STEP_NS);
	assert_in_range(ran_ns, STEP_NS, SHORT_NS / 4);
}

static void a_spinner_yields_to_whom_it_has_interrupted(void **state)
{
	for (unsigned int step = 1; step < 100; step += 14) {
		struct task *spinner = stacked(100);
		const unsigned int id = (spinner->facts.vcpu_id + step) % 100;

		sched_ipi(spinner, id);
		assert_true(sched_spin(spinner, false, sim->now));
		assert_int_equal(boosted()->facts.vcpu_id, id);
	}
}

static void an_old_ipi_is_no_evidence(void **state)
{
	struct task *spinner = stacked(2);

	sched_ipi(spinner, !spinner->facts.vcpu_id);
	assert_false(sched_spin(spinner, false, sim->now + SECOND));
}

static void mark_as_spinner(unsigned int id)
{
	sim->vms->vcpus[id].task.spin.over_at = sim->now;
}

static void in_user_mode_any_sibling_will_do_and_a_spinner_comes_last(void **state)
{
	for (unsigned int step = 1; step <= 2; step++) {
		struct task *spinner = stacked(3);
		const unsigned int id = spinner->facts.vcpu_id;

		mark_as_spinner((id + step) % 3);
		assert_true(sched_spin(spinner, true, sim->now));
		assert_int_equal(boosted()->facts.vcpu_id, (id + 3 - step) % 3);
	}
}

/* The barrier may have opened since it last ran. */
static void spinners_take_turns(void **state)
{
	struct task *spinner = stacked(2);

	mark_as_spinner(!spinner->facts.vcpu_id);
	assert_true(sched_spin(spinner, false, sim->now));
	assert_int_equal(boosted()->facts.vcpu_id, !spinner->facts.vcpu_id);
}

/* The sibling was preempted in user mode, so it holds nothing that a kernel spins for. */
static void fruitless_searches_back_off(void **state)
{
	struct task *spinner = stacked(2);

	sim->vms->vcpus[!spinner->facts.vcpu_id].in_user_mode = true;
	for (unsigned int spin = 0; spin < 1000; spin++)
		sched_spin(spinner, false, sim->now + spin * 10 * USEC);
	assert_in_range(sim->vms->vm.counters.misses, 3, 20);
}

static void a_yield_to_another_vm_is_refused(void **state)
{
	struct task *donor;

	sim_boot(1, 1, 0);
	add_guest(1, COMPUTES, 100);
	add_guest(1, COMPUTES, 100);
	sim_run(101 * MSEC);
	donor = &sim->cpus[0].current->task;
	assert_int_equal(sched_yield_to(donor, env_task(3 - donor->tid), false, sim->now),
			 BOOST_FAILED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(a_receiver_gives_the_cpu_back_once_it_has_answered),
		sim_test(a_spinner_yields_to_whom_it_has_interrupted),
		plain_test(an_old_ipi_is_no_evidence),
		sim_test(in_user_mode_any_sibling_will_do_and_a_spinner_comes_last),
		sim_test(spinners_take_turns),
		sim_test(fruitless_searches_back_off),
		sim_test(a_yield_to_another_vm_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
