// SPDX-License-Identifier: GPL-2.0-only
/* Requests are answered at once, streams are served in batches, and neither buys a share. */
#include "check.h"
#include "sched/boost.h"
#include "sched/request.h"
#include "sched/sched.h"

/* As its vhost worker would. */
static void interrupt(const struct sim_thread *vcpu)
{
	sched_request(&(struct task){ .facts.vm = vcpu->task.facts.vm, .place.cpu = NO_CPU },
		      vcpu->task.facts.vcpu_id, sim->now);
}

static struct sim_vm *server_on_a_full_host(unsigned int mechanisms)
{
	struct sim_vm *vm;

	sim_boot(8, 1, 0);
	settings.mechanisms = mechanisms;
	vm = add_guest(4, COMPUTES, 100);
	for (unsigned int i = 0; i < 5; i++)
		add_guest(4, SPINS, 100);
	sim_run(500 * MSEC);
	return vm;
}

/* Of the interrupts that find @receiver preempted, the part that it takes promptly. */
static double prompt_part(const struct sim_thread *receiver, const struct sim_thread *via)
{
	unsigned int nr_prompt = 0, nr_sent = 0;

	while (nr_sent < 100) {
		sim_run(draw(200, 400) * STEP_NS);
		if (receiver->task.place.state != TASK_WAITING)
			continue;
		interrupt(via ?: receiver);
		if (via)
			sched_request(&via->task, receiver->task.facts.vcpu_id, sim->now);
		sim_run(5 * STEP_NS);
		nr_prompt += receiver->task.place.state == TASK_RUNNING;
		nr_sent++;
	}
	return (double)nr_prompt / nr_sent;
}

static void an_interrupt_gets_a_preempted_vcpu_a_cpu(void **state)
{
	const unsigned int no_io = ALL_MECHANISMS & ~MECHANISM_BIT(MECHANISM_IO);

	assert_between(prompt_part(server_on_a_full_host(ALL_MECHANISMS)->vcpus, NULL), 0.95, 1);
	assert_between(prompt_part(server_on_a_full_host(no_io)->vcpus, NULL), 0, 0.2);
}

static void an_ipi_passes_a_request_on_and_begins_none(void **state)
{
	const struct sim_thread *vcpus = server_on_a_full_host(ALL_MECHANISMS)->vcpus;

	assert_between(prompt_part(&vcpus[1], &vcpus[0]), 0.9, 1);
	sim_run(10 * MSEC);
	sched_request(&vcpus[0].task, 1, sim->now);
	assert_true(vcpus[1].task.asked.request_until < sim->now);
}

/* The part of a vCPU's hidden IPIs, just after a device's interrupt, that is served as a request.
 */
static double prompt_part_of_hidden_ipis(bool looks_for_them, bool receiver_halts)
{
	struct sim_thread *vcpus = server_on_a_full_host(ALL_MECHANISMS)->vcpus;
	struct sim_thread *sender = &vcpus[0], *receiver = &vcpus[1];
	unsigned int nr_prompt = 0, nr_sent = 0;

	settings.hides_ipis = looks_for_them;
	/* Its bursts are too long for it to wake as a short thread. */
	receiver->behaviour = receiver_halts ? NAPS : COMPUTES;
	receiver->work_ns = 2 * SHORT_NS;
	receiver->rest_ns = SECOND;
	while (nr_sent < 100) {
		unsigned int nr_runs;

		sim_run(draw(1000, 2000) * STEP_NS);
		if (sender->task.place.state != TASK_WAITING ||
		    receiver->task.place.state != (receiver_halts ? TASK_ASLEEP : TASK_WAITING))
			continue;
		interrupt(sender);
		nr_runs = receiver->nr_waits;
		receiver->has_posted_interrupt = true;
		sim_wake(receiver, NULL);
		sim_run(2 * MOMENT_NS);
		nr_prompt += receiver->nr_waits > nr_runs &&
			     receiver->task.asked.request_until > sim->now;
		nr_sent++;
	}
	return (double)nr_prompt / nr_sent;
}

static void a_request_passes_on_where_the_cpu_hides_ipis(void **state)
{
	for (int halts = 0; halts <= 1; halts++) {
		assert_between(prompt_part_of_hidden_ipis(true, halts), 0.85, 1);
		assert_between(prompt_part_of_hidden_ipis(false, halts), 0, 0.5);
	}
}

static void a_vcpu_that_a_hidden_ipi_wakes_has_waited_for_its_sibling(void **state)
{
	struct sim_thread *vcpus;

	sim_boot(2, 1, 0);
	settings.hides_ipis = true;
	vcpus = add_guest(2, HALTS, 100)->vcpus;
	sim_run(100 * MSEC);
	sim_wake(&vcpus[0], NULL);
	sim_wake(&vcpus[1], &vcpus[0]);
	assert_false(vcpus[0].task.place.is_woken_by_sibling);
	assert_true(vcpus[1].task.place.is_woken_by_sibling);
}

static void a_flood_of_interrupts_gains_no_share_and_breaks_no_gang(void **state)
{
	const struct sim_vm *flooded = server_on_a_full_host(ALL_MECHANISMS);
	unsigned int nr_steps[5];

	sim_measure(2 * SECOND);
	for (unsigned int i = 0; i < 5; i++)
		nr_steps[i] = flooded[1 + i].nr_steps;
	for (sim_measure(STEP_NS); sim->now < sim->measured_from + 2 * SECOND; sim_run(5 * STEP_NS))
		array_for_each(vcpu, flooded->vcpus, flooded->nr_vcpus)
			interrupt(vcpu);
	assert_between(vm_cpus(flooded), 0, 1.02 * owed_cpus(flooded));
	for (unsigned int i = 0; i < 5; i++)
		assert_between((double)flooded[1 + i].nr_steps / nr_steps[i], 0.88, 1.1);
}

static void a_request_that_outlasts_its_slot_comes_out_of_the_budget(void **state)
{
	struct sim_vm *vm = server_on_a_full_host(ALL_MECHANISMS);
	struct task *t = &vm->vcpus[0].task;

	while (t->place.state != TASK_RUNNING ||
	       !urgency_interrupts_gang(t, env_cpu(t->place.cpu))) {
		if (sim->now % SLOT_NS == SLOT_NS - 10 * STEP_NS &&
		    t->place.state == TASK_RUNNING &&
		    env_cpu(t->place.cpu)->orders.owner == t->facts.vm) {
			urgency_set(t, CUTS_IN, SLOT_NS + REQUEST_NS);
			sim_run(10 * STEP_NS);
		}
		sim_run(STEP_NS);
	}
	sim_run(SLOT_NS + REQUEST_NS);
	assert_true(vm->vm.cut_in_at > sim->now);
}

static struct sim_thread *add_napper(__u64 rest_ns)
{
	struct sim_thread *thread = sim_add_thread(ROOT, NAPS);

	thread->work_ns = STEP_NS;
	thread->rest_ns = rest_ns;
	return thread;
}

static double part_of_wakeups_that_wait(__u64 rest_ns)
{
	const struct sim_thread *worker;

	sim_boot(1, 1, 0);
	add_threads(ROOT, 1);
	worker = add_napper(rest_ns);
	sim->long_wait_ns = 5 * STEP_NS;
	settle_and_measure(SECOND);
	assert_between(worker->longest_wait_ns, 0, MSEC);
	return (double)worker->nr_long_waits / worker->nr_waits;
}

static void a_worker_that_streams_lets_work_pile_up_and_another_does_not(void **state)
{
	assert_between(part_of_wakeups_that_wait(100 * USEC), 0.75, 1);
	/* Here a wait would gather nothing, as with a server that answers each request. */
	assert_between(part_of_wakeups_that_wait(500 * USEC), 0, 0.05);
}

static __u64 wait_for_a_message(bool from_own_cgroup)
{
	struct sim_thread *writer, *reader;

	sim_boot(1, 1, 0);
	writer = sim_add_thread(from_own_cgroup ? ROOT : sim_add_group(ROOT, 100), COMPUTES);
	reader = add_napper(10 * MSEC);
	sim_run(200 * MSEC);
	while (reader->runnable || sim->now % SLOT_NS != MSEC)
		sim_run(STEP_NS);
	sim_wake(reader, writer);
	sim_measure(2 * SLOT_NS);
	assert_int_equal(reader->nr_waits, 1);
	return reader->longest_wait_ns;
}

static void a_reader_lets_a_writer_of_its_own_cgroup_end_its_slot(void **state)
{
	assert_in_range(wait_for_a_message(true), MSEC, SLOT_NS);
	assert_in_range(wait_for_a_message(false), 0, 5 * STEP_NS);
}

/* A busy sender wakes @receiver @gap_ns after each of its runs. Returns the mean wait. */
static double wait_in_a_stream_ms(struct sim_thread *receiver, const struct sim_thread *sender,
				  __u64 gap_ns)
{
	__u64 waited_ns = 0;

	receiver->rest_ns = SECOND;
	sim_run(200 * MSEC);
	for (unsigned int i = 0; i < 100; i++) {
		sim_run(gap_ns);
		while (sender->task.place.state != TASK_RUNNING)
			sim_run(STEP_NS);
		sim_wake(receiver, sender);
		for (; receiver->runnable; waited_ns += STEP_NS)
			sim_run(STEP_NS);
	}
	return (double)waited_ns / 100 / MSEC;
}

static double wait_of_a_worker_ms(bool is_of_the_vm, __u64 gap_ns)
{
	struct sim_thread *worker, *writer;
	struct sim_vm *vm;

	sim_boot(4, 1, 0);
	vm = add_guest(1, COMPUTES, 100);
	writer = sim_add_thread(sim_add_group(ROOT, 100), COMPUTES);
	for (unsigned int i = 0; i < 2; i++)
		add_guest(1, COMPUTES, 100);
	worker = add_napper(0);
	if (is_of_the_vm) {
		worker->task.facts.vm = vm->vcpus->task.facts.vm;
		worker->task.facts.vm_born_at = vm->vcpus->task.facts.vm_born_at;
		worker->task.facts.mechanisms = ALL_MECHANISMS;
		worker->task.facts.role = ROLE_VHOST;
	}
	return wait_in_a_stream_ms(worker, is_of_the_vm ? vm->vcpus : writer, gap_ns);
}

static void a_stream_piles_up_behind_its_sender_and_a_request_does_not(void **state)
{
	for (int is_of_the_vm = 0; is_of_the_vm <= 1; is_of_the_vm++) {
		assert_between(wait_of_a_worker_ms(is_of_the_vm, 5 * STEP_NS), 1,
			       2.0 * SLOT_NS / MSEC);
		assert_between(wait_of_a_worker_ms(is_of_the_vm, 2 * MSEC), 0, 0.1);
	}
}

static void an_interrupt_on_top_of_a_vcpu_hands_over_nothing(void **state)
{
	struct sim_thread *server;

	sim_boot(2, 1, 0);
	add_guest(2, COMPUTES, 100);
	server = add_napper(5 * STEP_NS);
	sim_run(200 * MSEC);
	assert_true(urgency_streams(&server->task));
	while (!env_cpu(0)->shown.vm)
		sim_run(STEP_NS);
	urgency_choose_to_follow(&server->task, 0, true);
	assert_false(server->task.urgency.follows);
}

static void a_busy_cpu_fetches_no_task_from_behind_its_waker(void **state)
{
	struct sim_thread *writer;

	sim_boot(2, 1, 0);
	writer = sim_add_thread(ROOT, COMPUTES);
	sim_pin(writer, 0, 1);
	/* This CPU chooses often, and never idles. */
	sim_pin(sim_add_thread(ROOT, COMPUTES), 1, 1);
	sim_pin(add_napper(300 * USEC), 1, 1);
	assert_between(wait_in_a_stream_ms(add_napper(0), writer, 5 * STEP_NS), 1,
		       2.0 * SLOT_NS / MSEC);
}

/* Its runs are too long to cut in, as a vhost worker's are once it has had to wait. */
static void a_task_that_is_pinned_behind_short_runs_gets_turns(void **state)
{
	struct sim_vm *relay, *batcher;

	sim_boot(2, 1, 0);
	add_guest(1, COMPUTES, 100);
	relay = add_guest(2, PASSES, 100);
	sim_set_terms(relay, (struct terms){ .opted_out = true }, 0);
	sim_set_pace(relay, 20 * USEC, 0);
	batcher = add_guest(1, NAPS, 100);
	sim_set_pace(batcher, 2 * SHORT_NS, 50 * MSEC);
	array_for_each(vcpu, relay->vcpus, relay->nr_vcpus + 1)
		sim_pin(vcpu, 0, 1);
	settle_and_measure(SECOND);
	assert_between(longest_wait_ms(batcher), 0, 2.0 * SLOT_NS / MSEC);
}

static void a_waker_goes_where_a_vcpu_only_polls(void **state)
{
	for (unsigned int cpu = 0; cpu < 4; cpu++) {
		struct sim_thread *worker;

		sim_boot(4, 1, 0);
		add_guest(4, COMPUTES, 100);
		add_guest(4, COMPUTES, 100);
		worker = add_napper(3 * MSEC);
		sim_run(101 * MSEC);
		while (worker->runnable || rank_class(rank_of_running(cpu, sim->now)) != PLANNED)
			sim_run(STEP_NS);
		sched_halt(cpu, 200 * USEC, sim->now);
		sim_wake(worker, NULL);
		assert_int_equal(worker->cpu, cpu);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(an_interrupt_gets_a_preempted_vcpu_a_cpu),
		sim_test(an_ipi_passes_a_request_on_and_begins_none),
		sim_test(a_request_passes_on_where_the_cpu_hides_ipis),
		sim_test(a_vcpu_that_a_hidden_ipi_wakes_has_waited_for_its_sibling),
		sim_test(a_flood_of_interrupts_gains_no_share_and_breaks_no_gang),
		sim_test(a_request_that_outlasts_its_slot_comes_out_of_the_budget),
		sim_test(a_worker_that_streams_lets_work_pile_up_and_another_does_not),
		plain_test(a_reader_lets_a_writer_of_its_own_cgroup_end_its_slot),
		sim_test(a_stream_piles_up_behind_its_sender_and_a_request_does_not),
		sim_test(an_interrupt_on_top_of_a_vcpu_hands_over_nothing),
		sim_test(a_busy_cpu_fetches_no_task_from_behind_its_waker),
		sim_test(a_task_that_is_pinned_behind_short_runs_gets_turns),
		sim_test(a_waker_goes_where_a_vcpu_only_polls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
