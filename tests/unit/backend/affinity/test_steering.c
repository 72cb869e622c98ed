// SPDX-License-Identifier: GPL-2.0-only
/* The affinity backend's looks, on a host whose scheduler shares each CPU evenly and never
 * balances. */
#include <stdio.h>
#include <string.h>

#include "backend/affinity/steering.h"
#include "base/array.h"
#include "base/cpus.h"
#include "fake_kernel.h"
#include "sched/mechanism.h"

#define LOOK_MS 250ULL
#define NR_CPUS 4
#define ENGAGED (1 + LOOKS_TO_ENGAGE)

static struct load {
	int tid;
	bool wants;
	bool polls;
	unsigned int sleep_ms; /* in each look */
	unsigned long long run_ms, wait_ms, guest_ms;
} loads[8];
static size_t nr_loads;
static unsigned long long idle_ms[NR_CPUS], queue_ms[NR_CPUS];
static struct backend_settings settings;
static struct steering steering;
static int64_t now_ns;

static int setup(void **state)
{
	nr_loads = 0;
	settings = (struct backend_settings){ .mechanisms = ALL_MECHANISMS };
	if (fake_kernel_setup(state))
		return -1;
	fixture_write("0-3\n", "sys/devices/system/cpu/present");
	return 0;
}

static int teardown(void **state)
{
	steering_close(&steering);
	return fixture_teardown(state);
}

#define steering_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static struct load *busy(int tid, int cpu)
{
	fake_kernel.threads[tid].cpu = cpu;
	loads[nr_loads] = (struct load){ .tid = tid, .wants = true };
	return &loads[nr_loads++];
}

static void run_thread(struct load *load, const unsigned int *nr_running)
{
	const struct fake_thread *thread = &fake_kernel.threads[load->tid];
	const unsigned long long awake_ms = load->wants ? LOOK_MS - load->sleep_ms : 0;
	const unsigned long long run_ms = awake_ms / greater(nr_running[thread->cpu], 1);
	char text[64];

	load->run_ms += run_ms;
	load->wait_ms += awake_ms - run_ms;
	load->guest_ms += load->polls ? 0 : run_ms;
	snprintf(text, sizeof(text), "/vm%d", thread->pid);
	THREAD(thread->pid, .tid = load->tid, .cgroup = text, .cpu = thread->cpu,
	       .guest_ticks = load->guest_ms / 10);
	snprintf(text, sizeof(text), "%llu %llu 1\n", load->run_ms * MSEC, load->wait_ms * MSEC);
	fixture_write(text, "proc/%d/task/%d/schedstat", thread->pid, load->tid);
}

static void run_host(void)
{
	char stat[256] = "", schedstat[256] = "";
	unsigned int nr_running[NR_CPUS] = { 0 };

	array_for_each(load, loads, nr_loads)
		nr_running[fake_kernel.threads[load->tid].cpu] += load->wants;
	array_for_each(load, loads, nr_loads)
		run_thread(load, nr_running);
	for (int cpu = 0; cpu < NR_CPUS; cpu++) {
		idle_ms[cpu] += nr_running[cpu] ? 0 : LOOK_MS;
		queue_ms[cpu] += excess(nr_running[cpu], 1) * LOOK_MS;
		sprintf(strchr(stat, '\0'), "cpu%d 0 0 0 %llu 0\n", cpu, idle_ms[cpu] / 10);
		sprintf(strchr(schedstat, '\0'), "cpu%d 0 0 0 0 0 0 0 %llu 0\n", cpu,
			queue_ms[cpu] * MSEC);
	}
	fixture_write(stat, "proc/stat");
	fixture_write(schedstat, "proc/schedstat");
}

static void look(unsigned int count)
{
	while (count--) {
		run_host();
		now_ns += LOOK_MS * MSEC;
		assert_int_equal(steering_look(&steering, now_ns), 0);
	}
}

static void start(void)
{
	pid_t pid;

	settings.root = fixture_root();
	settings.state_dir = fake_state_dir();
	assert_int_equal(steering_open(&steering, &settings), 0);
	assert_int_equal(roster_list(&steering.roster, now_ns), 0);
	while (roster_next(&steering.roster, now_ns, &pid))
		assert_true(roster_examine(&steering.roster, pid, now_ns) >= 0);
}

/* Each has a CPU for both its vCPUs. */
static void two_stacked_vms(void)
{
	for (int i = 0; i < 2; i++) {
		fake_vm(100 + 100 * i, 2, "0-1");
		busy(101 + 100 * i, i);
		busy(102 + 100 * i, i);
	}
}

static void one_stacked_vm(void)
{
	fake_vm(100, 2, "0-3");
	busy(101, 0);
	busy(102, 0);
}

static void stacked_vcpus_are_parted_and_stay_so(void **state)
{
	two_stacked_vms();
	start();
	look(ENGAGED - 1);
	assert_mask(101, "0-1");
	look(1);
	assert_mask(101, "0");
	assert_mask(102, "1");
	assert_mask(201, "1");
	assert_mask(202, "0");
	assert_mask(100, "0-1");
	look(2 * LOOKS_TO_RELAX);
	assert_mask(102, "1");
	assert_int_equal(steering.nr_changes, 2);
}

static void sets_are_wide_and_go_once_the_wait_has(void **state)
{
	one_stacked_vm();
	start();
	look(ENGAGED);
	assert_mask(101, "0,2");
	assert_mask(102, "1,3");
	look(LOOKS_TO_RELAX);
	assert_mask(101, "0-3");
	look(1);
	assert_false(steering.alert);
}

static void a_neighbour_with_one_cpu_keeps_it(void **state)
{
	two_stacked_vms();
	loads[3].wants = false;
	start();
	look(10);
	assert_int_equal(steering.nr_changes, 0);
}

static void a_cpu_that_only_polls_is_room(void **state)
{
	two_stacked_vms();
	loads[3].wants = false;
	loads[2].polls = true;
	start();
	look(ENGAGED);
	assert_mask(102, "1");
}

static void a_shift_of_load_ends_the_hold_at_once(void **state)
{
	two_stacked_vms();
	start();
	look(10);
	loads[1].wants = loads[2].wants = false;
	look(1);
	assert_mask(101, "0-1");
	assert_mask(202, "0-1");
	assert_int_equal(steering.nr_undone, 0);
}

static void a_hold_ends_when_it_comes_to_rob_a_narrow_neighbour(void **state)
{
	two_stacked_vms();
	start();
	look(10);
	loads[3].wants = false;
	look(LOOKS_CROWDED);
	assert_mask(102, "0-1");
	assert_int_equal(fake_kernel.threads[101].cpu, fake_kernel.threads[102].cpu);
}

static void a_change_that_harms_a_neighbour_is_undone(void **state)
{
	two_stacked_vms();
	fake_pin(201, "1");
	fake_pin(202, "1");
	start();
	look(ENGAGED);
	assert_mask(102, "1");
	look(LOOKS_OF_PROBATION);
	assert_mask(102, "0-1");
	assert_mask(202, "1");
	assert_contains(fixture_take_log(), "backing off for 2 s");
	assert_int_equal(steering.nr_undone, 1);
}

/* No CPU is much the busier afterwards, so only the VMs' own figures show it. */
static void an_undone_thread_goes_back_to_its_cpu(void **state)
{
	two_stacked_vms();
	fake_pin(201, "1");
	fake_pin(202, "1");
	fake_vm(300, 2, "0");
	busy(301, 0);
	busy(302, 0);
	start();
	look(ENGAGED);
	assert_mask(102, "1");
	loads[0].wants = false; /* It sleeps until its sibling has caught up. */
	look(LOOKS_OF_PROBATION);
	assert_contains(fixture_take_log(), "a VM lost CPU time that was its due");
	assert_mask(102, "0-1");
	assert_int_equal(fake_kernel.threads[102].cpu, 0);
}

static void a_shared_pin_is_a_fence_and_a_single_one_a_place(void **state)
{
	fake_vm(100, 3, "0-3");
	for (int tid = 101; tid <= 103; tid++) {
		busy(tid, 0);
		fake_pin(tid, tid == 101 ? "0,3" : "0-2");
	}
	start();
	look(ENGAGED);
	assert_mask(101, "0,3");
	assert_mask(102, "1");
	assert_mask(103, "2");
	look(LOOKS_TO_RELAX);
	assert_mask(103, "0-2");
}

static void someone_elses_change_wins_even_if_it_only_lifts_ours(void **state)
{
	two_stacked_vms();
	start();
	look(ENGAGED);
	fake_pin(102, "0-1");
	fake_kernel.threads[102].cpu = 0;
	look(4);
	assert_contains(fixture_take_log(), "leaving vCPU 1 of vmm (thread 102) alone");
	assert_mask(102, "0-1");
	assert_mask(101, "1");
}

static void a_cpuset_may_grow_under_either_kernel(void **state)
{
	two_stacked_vms();
	start();
	look(ENGAGED);
	fake_cpuset(100, "0-2");
	fake_kernel.forgets = true;
	fake_cpuset(200, "0-2");
	fake_kernel.threads[202].cpu = 1;
	look(16);
	assert_null(strstr(fixture_take_log(), "alone"));
	assert_mask(101, "0-2");
}

static void vms_that_are_left_out_are_let_go(void **state)
{
	two_stacked_vms();
	start();
	look(ENGAGED);
	roster_find(&steering.roster, 100)->terms.opted_out = true;
	look(1);
	assert_mask(101, "0-1");
	assert_mask(201, "1");
}

static void scatter_can_be_switched_off(void **state)
{
	settings.mechanisms &= ~MECHANISM_BIT(MECHANISM_SCATTER);
	one_stacked_vm();
	start();
	look(10);
	assert_mask(101, "0-3");
}

static void isolated_cpus_are_not_handed_out(void **state)
{
	fixture_write("2-3\n", "sys/devices/system/cpu/isolated");
	one_stacked_vm();
	start();
	look(ENGAGED);
	assert_mask(101, "0");
	assert_mask(102, "1");
}

static void vcpus_that_sleep_are_left_to_the_kernel(void **state)
{
	one_stacked_vm();
	loads[0].sleep_ms = loads[1].sleep_ms = LOOK_MS / 3;
	start();
	look(20);
	assert_int_equal(steering.nr_changes, 0);
	loads[0].sleep_ms = loads[1].sleep_ms = 0;
	look(ENGAGED);
	assert_int_equal(steering.nr_changes, 1);
}

static void a_dry_run_only_talks(void **state)
{
	settings.dry_run = true;
	one_stacked_vm();
	start();
	look(ENGAGED);
	assert_contains(fixture_take_log(), "would give CPUs 1,3 to vCPU 1 of vmm (thread 102)");
	look(5);
	assert_string_equal(fixture_take_log(), "");
	assert_mask(102, "0-3");
	assert_false(backend_needs_recovery(fake_state_dir()));
}

static void a_vm_that_exits_leaves_the_journal(void **state)
{
	one_stacked_vm();
	start();
	look(ENGAGED);
	nr_loads = 0;
	fixture_remove("proc/100");
	assert_int_equal(roster_list(&steering.roster, now_ns), 0);
	look(1);
	assert_int_equal(steering.holds.journal.nr_holds, 0);
	assert_mask(101, "0,2"); /* Whoever has the id now. */
}

static void assert_a_pin_survives(const char *cpuset, const char *pin)
{
	const cpu_set_t asked = cpus_parse(pin);

	fake_vm(100, 2, cpuset);
	for (int tid = 101; tid <= 102; tid++) {
		busy(tid, 0);
		fake_pin(tid, pin);
	}
	start();
	look(ENGAGED + LOOKS_TO_RELAX);
	assert_mask(101, "0-1");
	assert_true(CPU_EQUAL(&fake_kernel.threads[101].asked, &asked));
	assert_true(CPU_EQUAL(&fake_kernel.threads[102].asked, &asked));
}

static void a_pin_keeps_its_cpus_outside_the_cpuset(void **state)
{
	assert_a_pin_survives("0-2", "0-1,3");
}

static void a_pin_keeps_its_cpus_that_are_offline(void **state)
{
	fixture_write("0-4\n", "sys/devices/system/cpu/present");
	assert_a_pin_survives("0-3", "0-1,4");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		steering_test(stacked_vcpus_are_parted_and_stay_so),
		steering_test(sets_are_wide_and_go_once_the_wait_has),
		steering_test(a_neighbour_with_one_cpu_keeps_it),
		steering_test(a_cpu_that_only_polls_is_room),
		steering_test(a_shift_of_load_ends_the_hold_at_once),
		steering_test(a_hold_ends_when_it_comes_to_rob_a_narrow_neighbour),
		steering_test(a_change_that_harms_a_neighbour_is_undone),
		steering_test(an_undone_thread_goes_back_to_its_cpu),
		steering_test(a_shared_pin_is_a_fence_and_a_single_one_a_place),
		steering_test(someone_elses_change_wins_even_if_it_only_lifts_ours),
		steering_test(a_cpuset_may_grow_under_either_kernel),
		steering_test(vms_that_are_left_out_are_let_go),
		steering_test(scatter_can_be_switched_off),
		steering_test(isolated_cpus_are_not_handed_out),
		steering_test(vcpus_that_sleep_are_left_to_the_kernel),
		steering_test(a_dry_run_only_talks),
		steering_test(a_vm_that_exits_leaves_the_journal),
		steering_test(a_pin_keeps_its_cpus_outside_the_cpuset),
		steering_test(a_pin_keeps_its_cpus_that_are_offline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
