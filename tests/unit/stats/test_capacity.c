// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cpus.h"
#include "fixture_vm.h"
#include "report/capacity.h"
#include "stats/company.h"
#include "stats/demand.h"
#include "stats/queue.h"

static struct snapshot host;
static struct capacity capacity;

static int teardown(void **state)
{
	capacity_free(&capacity);
	snapshot_free(&host);
	return fixture_teardown(state);
}

/* Of a VM, in thousandths of the time for each vCPU. */
struct load {
	int nr_vcpus, run, wait, gib;
	const char *cpus, *cgroup;
};

static void survey(const struct load *loads)
{
	for (int round = 0; round < 2; round++) {
		for (const struct load *vm = loads; vm->nr_vcpus; vm++) {
			const int pid = 10 * (int)(vm - loads + 1);
			char name[24];

			if (!round)
				fixture_vm(pid, "kvm", vm->nr_vcpus, vm->cgroup);
			for (int i = 0; i < vm->nr_vcpus; i++) {
				snprintf(name, sizeof(name), "CPU %d/KVM", i);
				THREAD(pid, .tid = pid + 1 + i, .name = name, .cpus = vm->cpus,
				       .cgroup = vm->cgroup, .run_s = round ? vm->run : 0,
				       .delay_s = round ? vm->wait : 0);
			}
		}
		fixture_survey(&host);
	}
	for (size_t i = 0; i < host.nr_vms; i++)
		host.vms[i].memory_bytes = (uint64_t)loads[i].gib << 30;
}

#define SURVEY(...) survey((const struct load[]){ __VA_ARGS__, { 0 } })

/* The sum of the pids. */
static pid_t moves(void)
{
	pid_t sum = 0;

	capacity_free(&capacity);
	assert_int_equal(
		capacity_measure(&host, &capacity) ?: capacity_choose_moves(&host, &capacity), 0);
	for (size_t i = 0; i < capacity.nr_moves; i++)
		sum += capacity.moves[i]->pid;
	return sum;
}

static void demand_is_less_than_running_plus_waiting(void **state)
{
	SURVEY({ 1, 250, .wait = 500 }, { 2, 250, .wait = 750 }, { 1, 300, .wait = 0 });
	assert_float_equal(demand_of(&host.vms[0]), 0.5, 0.01);
	assert_float_equal(demand_of(&host.vms[1]), 2, 0.01);
	assert_float_equal(demand_of(&host.vms[2]), 0.3, 0.01);
	assert_int_equal(moves(), 0);
	assert_float_equal(pool_headroom(&capacity.host), 1.2, 0.02);
}

/* Each second it waits for another part of the time, and runs 0.2 s of the wall clock or its own.
 */
static double demand_if_paced_by(enum pace pace)
{
	struct snapshot_thread *thread = &host.vms[0].threads[1];

	thread->look = (struct look){ 0 };
	for (int second = 0; second < 20; second++) {
		const uint64_t delay_ns = second % 2 ? SECOND / 4 : 3 * SECOND / 4;

		thread->look.at_ns += SECOND;
		thread->look.delay_ns += delay_ns;
		thread->look.run_ns += pace == PACE_WALL ? SECOND / 5 : 2 * (SECOND - delay_ns) / 5;
		demand_note_rest(&thread->look);
	}
	demand_estimate(&host);
	return thread->demand;
}

static void work_that_catches_up_has_had_all_that_it_wants(void **state)
{
	SURVEY({ 1, 200, .wait = 500 });
	assert_float_equal(demand_if_paced_by(PACE_WALL), 0.2, 0.01);
	assert_float_equal(demand_if_paced_by(PACE_OWN), 0.4, 0.01);
}

static void a_quota_bounds_those_who_share_it(void **state)
{
	fixture_quota("/a.slice", "150000 100000\n", 0);
	SURVEY({ 2, 500, 500, .cgroup = "/a.slice/1" }, { 1, 500, 500, .cgroup = "/a.slice/2" });
	assert_float_equal(demand_of(&host.vms[0]) + demand_of(&host.vms[1]), 1.5, 0.01);
}

static void the_fewest_move_then_the_least_memory_and_none_with_a_device(void **state)
{
	SURVEY({ 2, 667, 333, .gib = 64 }, { 2, 667, 333, .gib = 32 }, { 1, 667, 333, .gib = 1 },
	       { 1, 667, 333, .gib = 2 });
	assert_int_equal(moves(), 20);
	host.vms[1].has_device = true;
	assert_int_equal(moves(), 10);
	host.vms[0].has_device = true;
	assert_int_equal(moves(), 30 + 40);
	host.vms[2].has_device = true;
	assert_int_equal(moves(), 40);
	assert_float_equal(capacity.unrelieved, 1, 0.1);
}

static void a_full_cpuset_shows_on_a_host_with_room(void **state)
{
	SURVEY({ 1, 500, 500, 8, .cpus = "2" }, { 1, 500, 500, 4, .cpus = "2" },
	       { 1, 1000, 0, .gib = 1 });
	assert_int_equal(moves(), 20);
	assert_string_equal(report_capacity_line(&capacity).text,
			    "demand: 3.0 CPUs (2.0 to 3.0)   headroom: 1.0, but -1.0 on CPU 2");
}

static void vms_in_one_cgroup_share_its_quota(void **state)
{
	fixture_quota("/vms.service", "200000 100000\n", 0);
	SURVEY({ 3, 333, 667, .cgroup = "/vms.service" },
	       { 3, 333, 667, .cgroup = "/vms.service" });
	assert_int_equal(moves(), 0);
	assert_float_equal(capacity.host.demand, 2, 0.02);
}

static void the_rest_take_up_a_quota_that_a_move_frees(void **state)
{
	fixture_quota("/a.slice", "500000 100000\n", 0);
	SURVEY({ 2, 500, 500, 1, .cgroup = "/a.slice/1" },
	       { 2, 500, 500, 2, .cgroup = "/a.slice/2" },
	       { 2, 500, 500, 3, .cgroup = "/a.slice/3" },
	       { 2, 500, 500, 4, .cgroup = "/a.slice/4" });
	moves();
	assert_true(capacity.nr_moves >= 2 && capacity.unrelieved <= 0);
}

static void vms_under_a_tight_quota_are_not_moved_in_vain(void **state)
{
	fixture_quota("/a.slice", "300000 100000\n", 0);
	fixture_quota("/b.slice", "200000 100000\n", 0);
	SURVEY({ 2, 600, 400, .cgroup = "/a.slice/1" }, { 2, 600, 400, .cgroup = "/a.slice/2" },
	       { 4, 200, 800, .cgroup = "/b.slice/1" }, { 4, 200, 800, .cgroup = "/b.slice/2" });
	assert_in_range(moves(), 10, 10 + 20);
}

static void an_idle_vm_hides_no_full_part(void **state)
{
	SURVEY({ 2, 750, 250, .cpus = "0-1" }, { 2, 750, 250, .cpus = "1-2" },
	       { 1, 10, 0, .cpus = "2-3" });
	assert_true(moves());
	assert_contains(report_capacity_line(&capacity).text, "but -1.0 on CPUs 0-2");
}

static void a_host_can_be_full_of_vms_that_are_nearly_idle(void **state)
{
	struct load loads[121] = { 0 };

	array_for_each(load, loads, ARRAY_SIZE(loads) - 1)
		*load = (struct load){ 1, 30, .wait = 250 };
	survey(loads);
	moves();
	assert_in_range(capacity.nr_moves, 15, 50);
	assert_true(capacity.unrelieved <= 0);
}

static struct room room_with(unsigned int nr_vcpus, double duty)
{
	struct room room;

	assert_int_equal(room_measure(&host, &host, &(struct newcomer){ nr_vcpus, duty }, 1, &room),
			 0);
	return room;
}

static void the_queue_agrees_with_a_sum_by_hand(void **state)
{
	const struct processors one = { .nr_cpus = 1, .nr_cores = 1 };
	AUTO(queue_free) struct queue queue = { 0 };

	assert_int_equal(queue_add(&queue, 0.5, 1), 0);
	assert_float_equal(queue_solve(&queue, &one, 0).waiting, 0, 1e-6);
	/* The states weigh 1, 1, 1 and 2, and in the last the thread waits for half of the time. */
	assert_int_equal(queue_add(&queue, 0.5, 0), 0);
	assert_float_equal(queue_solve(&queue, &one, 0).waiting, 0.2, 1e-3);
	assert_true(queue_solve(&queue, &one, 1).waiting > 0.25);
}

static void a_large_overload_shares_the_cpus_evenly(void **state)
{
	const struct processors many = { .nr_cpus = 256, .nr_cores = 256 };
	AUTO(queue_free) struct queue queue = { 0 };

	for (int i = 0; i < 2048; i++)
		assert_int_equal(queue_add(&queue, 0.5, 1.0 / 2048), 0);
	/* Each runs for an eighth of the time, rests for as long, and waits for the remainder. */
	assert_float_equal(queue_solve(&queue, &many, 0).waiting, 0.75, 0.01);
}

static void a_gang_waits_as_its_size_says(void **state)
{
	const struct processors four = { .nr_cpus = 4, .nr_cores = 4 };
	const struct processors many = { .nr_cpus = 256, .nr_cores = 256 };
	AUTO(queue_free) struct queue queue = { 0 };

	/* Twice as many as there are CPUs wait for as long as they work, if all work gets done. */
	assert_int_equal(queue_add_gang(&queue, 8, 1, 0.1, 1.0 / 8), 0);
	assert_float_equal(queue_solve(&queue, &four, 1).waiting, 0.1, 0.005);
	queue_free(&queue);
	assert_int_equal(queue_add_gang(&queue, 512, 1, 0.1, 1.0 / 512), 0);
	assert_float_equal(queue_solve(&queue, &many, 1).waiting, 0.1, 0.005);
	queue_free(&queue);
	assert_int_equal(queue_add_gang(&queue, 8, 0.001, 0.1, 1.0 / 8), 0);
	assert_float_equal(queue_solve(&queue, &four, 0).waiting, 0, 0.001);
}

static void busy_threads_that_are_favoured_leave_the_waiting_to_the_others(void **state)
{
	const struct processors even = { .nr_cpus = 4, .nr_cores = 4 };
	const struct processors uneven = { .nr_cpus = 4, .nr_cores = 4, .favours_busy = true };
	AUTO(queue_free) struct queue queue = { 0 };

	for (int i = 0; i < 6; i++)
		assert_int_equal(i < 2 ? queue_add(&queue, 1, 1) : queue_add(&queue, 0.3, 0), 0);
	assert_true(queue_solve(&queue, &uneven, 0).waiting <
		    queue_solve(&queue, &even, 0).waiting / 2);
	/* Busy threads that outnumber the CPUs cannot be spared. */
	for (int i = 0; i < 10; i++)
		assert_int_equal(queue_add(&queue, 1, 1), 0);
	assert_float_equal(queue_solve(&queue, &uneven, 0).waiting,
			   queue_solve(&queue, &even, 0).waiting, 0.01);
}

/* Looks find the vCPUs runnable by the bits of a counter: all by the same bit, or each by its own.
 */
static double room_after_looks(bool together)
{
	struct snapshot_vm *vm = &host.vms[0];

	array_for_each(thread, vm->threads, vm->nr_threads)
		thread->latest = (struct look){ 0 };
	for (unsigned int look = 0; look < 64; look++) {
		array_for_each(thread, vm->threads, vm->nr_threads)
			thread->latest.runnable = look >> (together ? 0 : thread->vcpu) & 1;
		company_note(vm);
	}
	array_for_each(thread, vm->threads, vm->nr_threads) {
		thread->look.company = thread->latest.company;
		thread->look.nr_looks = 64;
	}
	assert_int_equal(demand_estimate(&host), 0);
	return room_with(0, 0).amount;
}

static void vcpus_that_wake_together_leave_less_room(void **state)
{
	double apart;

	SURVEY({ 4, 500, .wait = 0 });
	apart = room_after_looks(false);
	assert_int_equal(company_gang(&host.vms[0]).nr, 0);
	assert_true(room_after_looks(true) < 0.6 * apart);
	assert_int_equal(company_gang(&host.vms[0]).nr, 4);
	assert_float_equal(company_gang(&host.vms[0]).correlation, 1, 0.01);
}

static void the_range_of_demand_holds_what_siblings_cost(void **state)
{
	SURVEY({ 1, 1000, .wait = 0 }, { 3, 800, .wait = 0 });
	array_for_each(cpu, host.cpus, host.nr_cpus) {
		cpu->core = 1 + cpu->id / 2;
		cpu->busy = 0.85;
	}
	moves();
	assert_float_equal(capacity.demand.least, 1 + 2.4 * (0.15 + 0.85 * 0.6), 0.02);
	assert_float_equal(capacity.demand.most, 3.4, 0.02);
}

static void room_ends_where_the_forecast_passes_the_limit(void **state)
{
	double amount;

	SURVEY({ 4, 400, .wait = 0 });
	amount = room_with(0, 0).amount;
	assert_true(amount > 0.5 && amount < 4 - 1.6);
	assert_true(room_with((unsigned int)(2 * amount), 0.5).with_newcomers.fits);
	assert_true(room_with((unsigned int)(2 * amount) + 2, 0.5).with_newcomers.range.most >
		    MOST_STEAL);
	assert_float_equal(room_with(0, 0).with_newcomers.steal, 0, 1e-6);
}

static void vms_that_wait_leave_no_room_however_many_vcpus_idle(void **state)
{
	SURVEY({ 2, 400, .wait = 100 }, { 30, 0, .wait = 0 });
	assert_float_equal(room_with(0, 0).steal, 0.1, 0.01);
	assert_true(room_with(0, 0).amount == 0 && !room_with(1, 1).with_newcomers.fits);
}

static void room_lies_within_the_cpus_that_vms_share(void **state)
{
	struct room room;

	SURVEY({ 1, 1000, 0, .cpus = "2-3" }, { 1, 10, 0, .cpus = "0" });
	room = room_with(0, 0);
	assert_string_equal(cpus_format(&room.cpus).text, "2-3");
	assert_true(room.amount > 0.5 && room.amount <= 1);
}

static void siblings_and_reservations_take_from_the_room(void **state)
{
	const struct sched_vm reserving = { .terms.reserve = 3 * RESERVE_CPU };
	double plain;

	SURVEY({ 3, 200, .wait = 0 });
	plain = room_with(0, 0).amount;
	host.vms[0].sched = &reserving;
	assert_true(plain > 2 && room_with(0, 0).amount <= 1);
	assert_false(room_with(2, 1).with_newcomers.fits);
	host.vms[0].sched = NULL;
	array_for_each(cpu, host.cpus, host.nr_cpus)
		cpu->core = 1 + cpu->id / 2;
	assert_true(room_with(0, 0).amount < 0.75 * plain);
}

static void a_vm_that_gives_way_fills_no_host(void **state)
{
	SURVEY({ 1, 500, 0, .cgroup = "/vms/a" }, { 8, 437, 563, .cgroup = "/vms/b" });
	assert_int_equal(moves(), 20);
	/* The slice of all VMs makes none of them spare. */
	host.vms[0].cgroups[0].weight = host.vms[1].cgroups[0].weight = 1;
	assert_int_equal(moves(), 20);
	host.vms[1].cgroups[1].weight = 1;
	assert_int_equal(moves(), 0);
	assert_float_equal(capacity.host.demand, 0.5, 0.02);
	/* Only kvmsched makes it give way at once. */
	host.vms[1].cgroups[1].is_idle = true;
	assert_true(room_with(0, 0).amount < 1);
	strcpy(host.sched_ext, "enabled");
	strcpy(host.scheduler, SCHEDULER_NAME);
	assert_true(room_with(0, 0).amount > 2);
}

static void the_victims_of_a_process_stay(void **state)
{
	SURVEY({ 2, 500, .wait = 500 }, { 3, 333, .wait = 667 });
	assert_true(moves());
	array_for_each(cpu, host.cpus, host.nr_cpus)
		cpu->busy = 1;
	assert_int_equal(moves(), 0);
	assert_true(capacity.unrelieved > 0);
}

static void a_pinned_vm_is_not_moved_for_those_that_overrun_it(void **state)
{
	SURVEY({ 2, 200, 800, .cpus = "0" }, { 8, 450, .wait = 550 });
	assert_int_equal(moves(), 20);
	assert_float_equal(capacity.demand.least, 4, 0.05);
	assert_float_equal(capacity.demand.most, 10, 0.05);
}

static void a_process_counts_although_the_cpus_seem_to_have_idled(void **state)
{
	SURVEY({ 2, 1000, .wait = 0 });
	array_for_each(cpu, host.cpus, host.nr_cpus)
		cpu->busy = 0.6;
	assert_int_equal(ARRAY_APPEND(host.processes, host.nr_processes,
				      ((struct snapshot_process){ .pid = 999, .run = 1 })),
			 0);
	moves();
	assert_float_equal(capacity.host.others, 1, 0.02);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(demand_is_less_than_running_plus_waiting,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(work_that_catches_up_has_had_all_that_it_wants,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(a_quota_bounds_those_who_share_it, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(
			the_fewest_move_then_the_least_memory_and_none_with_a_device, fixture_setup,
			teardown),
		cmocka_unit_test_setup_teardown(a_full_cpuset_shows_on_a_host_with_room,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(vms_in_one_cgroup_share_its_quota, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(the_rest_take_up_a_quota_that_a_move_frees,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(vms_under_a_tight_quota_are_not_moved_in_vain,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(an_idle_vm_hides_no_full_part, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(a_host_can_be_full_of_vms_that_are_nearly_idle,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(the_queue_agrees_with_a_sum_by_hand, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(a_large_overload_shares_the_cpus_evenly,
						fixture_setup, teardown),
		cmocka_unit_test(a_gang_waits_as_its_size_says),
		cmocka_unit_test(busy_threads_that_are_favoured_leave_the_waiting_to_the_others),
		cmocka_unit_test_setup_teardown(vcpus_that_wake_together_leave_less_room,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(the_range_of_demand_holds_what_siblings_cost,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(room_ends_where_the_forecast_passes_the_limit,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(vms_that_wait_leave_no_room_however_many_vcpus_idle,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(room_lies_within_the_cpus_that_vms_share,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(siblings_and_reservations_take_from_the_room,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(a_vm_that_gives_way_fills_no_host, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(the_victims_of_a_process_stay, fixture_setup,
						teardown),
		cmocka_unit_test_setup_teardown(a_pinned_vm_is_not_moved_for_those_that_overrun_it,
						fixture_setup, teardown),
		cmocka_unit_test_setup_teardown(
			a_process_counts_although_the_cpus_seem_to_have_idled, fixture_setup,
			teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
