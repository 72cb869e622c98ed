// SPDX-License-Identifier: GPL-2.0-only
/* The causes of a slow VM other than waiting, each beside a healthy host that looks like it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "history/archive.h"
#include "patient.h"
#include "report/doctor.h"

#define CPUS "sys/devices/system/cpu"

/* In thousandths of the time. */
struct cpu_time {
	long idle, softirq, steal;
};

static void write_times(const struct cpu_time times[4])
{
	const long tick = sysconf(_SC_CLK_TCK);
	char stat[512], *end = stat;

	for (int cpu = 0; cpu < 4; cpu++)
		end += sprintf(end, "cpu%d 0 0 0 %ld 0 0 %ld %ld 0 0\n", cpu,
			       times[cpu].idle * tick, times[cpu].softirq * tick,
			       times[cpu].steal * tick);
	fixture_write(stat, "proc/stat");
}

static void examine(void)
{
	diagnosis_free(&diagnosis);
	fixture_survey(&host);
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
}

static void forget(void)
{
	snapshot_free(&host);
	fixture_remove("proc");
}

/* Takes the first snapshot of a VM whose vCPU is pinned to CPU 1. */
static void begin(const char *arguments, const char *cgroup)
{
	forget();
	fixture_write("0-3\n", "sys/fs/cgroup/cpuset.cpus.effective");
	fixture_vm(10, arguments, 1, cgroup);
	VCPU(10, 0, .cpus = "1", .cpu = 1, .cgroup = cgroup);
	write_times((struct cpu_time[4]){ 0 });
	fixture_survey(&host);
}

static void run_on_cpu_1(long run, struct cpu_time own, struct cpu_time others)
{
	begin("kvm", NULL);
	VCPU(10, 0, .cpus = "1", .cpu = 1, .run_s = run);
	write_times((struct cpu_time[4]){ others, own, others, others });
	examine();
}

#define IDLE ((struct cpu_time){ .idle = 1000 })
#define BUSY ((struct cpu_time){ 0 })

static bool is_unavailable(enum finding_id id)
{
	array_for_each(omission, diagnosis.omissions, diagnosis.nr_omissions)
		if (omission->id == id)
			return !(diagnosis.checked & 1U << id);
	return false;
}

/* Makes the diagnosis again, from what the history keeps. */
static void remember(void)
{
	struct archive archive;

	diagnosis_free(&diagnosis);
	assert_int_equal(archive_pack(&host, &archive), 0);
	snapshot_free(&host);
	assert_int_equal(archive_unpack(&archive, &host), 0);
	free(archive.bytes);
	host.recorded_at = 1;
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
}

static void interrupts_count_only_on_the_cpu_of_a_vcpu_that_runs(void **state)
{
	const struct cpu_time flooded = { .softirq = 250 };

	run_on_cpu_1(1000, flooded, IDLE);
	assert_string_equal(finding_of(10, FINDING_INTERRUPTS)->culprit.name,
			    "the interrupts on CPU 1");
	assert_string_equal(changes(), "taskset -pc 0 11");
	assert_null(finding_of(10, FINDING_SATURATED));
	remember();
	assert_float_equal(finding_of(10, FINDING_INTERRUPTS)->loss, 0.25, 0.01);

	run_on_cpu_1(1000, flooded, flooded);
	assert_string_equal(changes(), "");
	run_on_cpu_1(1000, (struct cpu_time){ .softirq = 30 }, flooded);
	assert_false(diagnosis_has_faults(&diagnosis));
	run_on_cpu_1(10, flooded, IDLE);
	assert_false(diagnosis_has_faults(&diagnosis));
}

static void a_vcpu_that_only_passes_a_flooded_cpu_is_not_slowed(void **state)
{
	begin("kvm", NULL);
	VCPU(10, 0, .cpu = 3, .run_s = 1000);
	write_times((struct cpu_time[4]){ { 500, 0, 0 }, { 500, 0, 0 }, IDLE, { 50, 900, 0 } });
	examine();
	assert_null(finding_of(10, FINDING_INTERRUPTS));
}

static void steal_from_the_host_is_told_from_a_wait(void **state)
{
	run_on_cpu_1(600, (struct cpu_time){ .steal = 400 }, IDLE);
	assert_float_equal(finding_of(10, FINDING_HOST_STEAL)->loss, 0.4, 0.01);
	assert_int_equal(diagnosis.nr_findings, 1);
	assert_string_equal(changes(), "");
	remember();
	assert_non_null(finding_of(10, FINDING_HOST_STEAL));
	run_on_cpu_1(980, (struct cpu_time){ .steal = 20 }, (struct cpu_time){ .steal = 400 });
	assert_false(diagnosis_has_faults(&diagnosis));
}

/* The culprit of a low clock, or "". The CPUs could reach 3.5 GHz. */
static const char *clock_culprit(const char *driver, const char *governor, const char *khz,
				 const char *max_khz, long run)
{
	for (int cpu = 0; cpu < 4; cpu++) {
		fixture_write(driver, CPUS "/cpu%d/cpufreq/scaling_driver", cpu);
		fixture_write(governor, CPUS "/cpu%d/cpufreq/scaling_governor", cpu);
		fixture_write(khz, CPUS "/cpu%d/cpufreq/scaling_cur_freq", cpu);
		fixture_write(max_khz, CPUS "/cpu%d/cpufreq/scaling_max_freq", cpu);
		fixture_write("3500000", CPUS "/cpu%d/cpufreq/cpuinfo_max_freq", cpu);
	}
	run_on_cpu_1(run, (struct cpu_time){ .idle = 1000 - run }, IDLE);
	remember();
	return finding_of(10, FINDING_LOW_CLOCK) ? finding_of(10, FINDING_LOW_CLOCK)->culprit.name
						 : "";
}

static void a_low_clock_is_blamed_on_what_holds_it(void **state)
{
	assert_string_equal(clock_culprit("acpi-cpufreq", "powersave", "800000", "3500000", 500),
			    "scaling_governor = powersave");
	assert_string_equal(clock_culprit("intel_pstate", "powersave", "1200000", "1200000", 1000),
			    "scaling_max_freq");
	assert_string_equal(clock_culprit("intel_pstate", "powersave", "800000", "3500000", 1000),
			    "a power or thermal limit");
}

static void a_clock_that_rests_or_misses_its_turbo_is_healthy(void **state)
{
	assert_string_equal(clock_culprit("intel_pstate", "powersave", "3400000", "3500000", 1000),
			    "");
	assert_string_equal(clock_culprit("amd-pstate-epp", "powersave", "800000", "3500000", 300),
			    "");
	assert_string_equal(clock_culprit("acpi-cpufreq", "schedutil", "2300000", "2300000", 1000),
			    "");
	fixture_write("1800000", CPUS "/cpu1/cpufreq/base_frequency");
	assert_string_equal(clock_culprit("intel_pstate", "powersave", "1800000", "3500000", 1000),
			    "");
}

static void write_paging(long stall_s, long faults_per_s)
{
	char text[128];

	sprintf(text, "some avg10=0.00 avg60=0.00 avg300=0.00 total=%ld000000\n", stall_s);
	fixture_write(text, "sys/fs/cgroup/vms/db/memory.pressure");
	sprintf(text, "pgfault 9\npgmajfault %ld\n", faults_per_s * FIXTURE_GAP_S);
	fixture_write(text, "sys/fs/cgroup/vms/db/memory.stat");
}

static const struct finding *page(long stall_s, long faults_per_s)
{
	write_paging(0, 0);
	begin("kvm", "/vms/db");
	write_paging(stall_s, faults_per_s);
	examine();
	remember();
	return finding_of(10, FINDING_MEMORY_STALL);
}

static void a_memory_stall_is_blamed_on_the_host_or_on_the_limit_that_is_reached(void **state)
{
	fixture_write("8000000\n", "sys/fs/cgroup/vms/memory.max");
	fixture_write("4000000\n", "sys/fs/cgroup/vms/memory.current");
	assert_string_equal(page(400, 0)->culprit.name, "the host's memory");
	assert_int_equal(diagnosis.findings->severity, SEVERITY_CRITICAL);
	/* The kernel's workers fetch the pages, so the cgroup shows no pressure. */
	assert_contains(page(0, 150)->evidence, "150 times a second");

	fixture_write("7990000\n", "sys/fs/cgroup/vms/memory.current");
	assert_string_equal(page(400, 0)->culprit.name, "/vms");
	assert_contains(diagnosis.findings->advice, "memory.max");
	assert_null(page(5, 2));
	assert_false(is_unavailable(FINDING_MEMORY_STALL));
}

static void the_stalls_of_another_process_in_its_cgroup_are_not_the_vms(void **state)
{
	fixture_write("10\n77\n", "sys/fs/cgroup/vms/db/cgroup.procs");
	assert_null(page(400, 500));
	assert_true(is_unavailable(FINDING_MEMORY_STALL));
}

static void swapping_that_no_cgroup_accounts_for_clears_no_vm(void **state)
{
	write_paging(0, 0);
	fixture_remove("sys/fs/cgroup/vms/db/memory.stat");
	begin("kvm", "/vms/db");
	examine();
	assert_false(is_unavailable(FINDING_MEMORY_STALL));
	fixture_write("pswpin 900000\n", "proc/vmstat");
	examine();
	assert_true(is_unavailable(FINDING_MEMORY_STALL));
}

/* CPUs 0-1 and 2-3 are two cores. */
static void two_cores(void)
{
	fixture_write("0-3\n", "sys/fs/cgroup/cpuset.cpus.effective");
	for (int cpu = 0; cpu < 4; cpu++)
		fixture_write(cpu < 2 ? "0-1\n" : "2-3\n",
			      CPUS "/cpu%d/topology/thread_siblings_list", cpu);
}

/* A busy VM is pinned to each of the CPUs, and they take turns where two have the same. */
static void pin_vms(const char *cpus)
{
	forget();
	for (int busy = 0; busy <= 1; busy++) {
		for (const char *cpu = cpus; *cpu; cpu++)
			busy_vm(10 * (int)(cpu - cpus + 1), "kvm", 1, NULL, (char[]){ *cpu, '\0' },
				busy * (strchr(cpus, *cpu) == strrchr(cpus, *cpu) ? 1000 : 500));
		examine();
	}
}

static void the_plan_takes_a_whole_core_and_slows_no_third_vm(void **state)
{
	two_cores();
	pin_vms("00");
	assert_contains(changes(), "taskset -pc 2 ");
	pin_vms("220");
	assert_contains(changes(), "taskset -pc 3 ");
	assert_contains(text(), "No whole core is free");
}

static void vms_on_one_core_are_parted_only_while_another_idles(void **state)
{
	two_cores();
	pin_vms("01");
	assert_int_equal(finding_of(10, FINDING_SHARED_CORE)->culprit.pid, 20);
	assert_int_equal(finding_of(20, FINDING_SHARED_CORE)->culprit.pid, 10);
	assert_string_equal(changes(), "taskset -pc 2 11");
	remember();
	assert_non_null(finding_of(10, FINDING_SHARED_CORE));
	pin_vms("02");
	assert_false(diagnosis_has_faults(&diagnosis));
	pin_vms("012");
	assert_false(diagnosis_has_faults(&diagnosis));
}

static void a_vm_may_have_both_threads_of_a_core(void **state)
{
	two_cores();
	fixture_vm(10, "kvm", 2, NULL);
	for (long run = 0; run <= 1000; run += 1000) {
		VCPU(10, 0, .cpus = "0", .run_s = run);
		VCPU(10, 1, .cpus = "1", .cpu = 1, .run_s = run);
		examine();
	}
	assert_false(diagnosis_has_faults(&diagnosis));
}

static void a_slow_core_is_the_last_choice(void **state)
{
	fixture_write("0-3\n", "sys/fs/cgroup/cpuset.cpus.effective");
	for (int cpu = 0; cpu < 4; cpu++)
		fixture_write(cpu < 2 ? "700\n" : "1024\n", CPUS "/cpu%d/cpu_capacity", cpu);
	pin_vms("0");
	assert_non_null(finding_of(10, FINDING_SLOW_CORE));
	assert_string_equal(changes(), "taskset -pc 2 11");
	pin_vms("22");
	assert_contains(changes(), "taskset -pc 3 ");
	pin_vms("223");
	assert_contains(changes(), "taskset -pc 0 ");
	assert_contains(text(), "Only a slower core is free");
	pin_vms("023");
	assert_false(diagnosis_has_faults(&diagnosis));
}

static void a_guest_that_uses_all_its_vcpus_is_told_so_but_is_no_fault(void **state)
{
	run_on_cpu_1(990, BUSY, IDLE);
	assert_non_null(finding_of(10, FINDING_SATURATED));
	assert_false(diagnosis_has_faults(&diagnosis));
	assert_contains(text(), "The VM uses all its vCPUs.");
	assert_contains(text(), "not checked disks");
	run_on_cpu_1(700, BUSY, IDLE);
	assert_int_equal(diagnosis.nr_findings, 0);

	begin("kvm|-overcommit|mem-lock=off,cpu-pm=on", NULL);
	VCPU(10, 0, .cpus = "1", .cpu = 1, .run_s = 1000);
	examine();
	assert_true(is_unavailable(FINDING_SATURATED));
}

static void what_was_not_measured_is_unavailable(void **state)
{
	busy_vm(10, "kvm", 1, NULL, "1", 0);
	examine();
	assert_true(diagnosis_is_blind(&diagnosis, &host));
	examine();
	assert_false(diagnosis_is_blind(&diagnosis, &host));
	remember();
	for (int id = FINDING_MEMORY_STALL; id <= FINDING_SLOW_CORE; id++)
		assert_true(is_unavailable(id));
}

static void unplugged_vcpus_do_not_count(void **state)
{
	fixture_vm(10, "kvm", 2, NULL);
	fixture_link("anon_inode:kvm-vcpu:2", "proc/10/fd/20");
	fixture_link("anon_inode:kvm-vcpu:3", "proc/10/fd/21");
	examine();
	assert_int_equal(host.vms->nr_vcpus, 2);
	assert_int_equal(host.vms->nr_unknown_vcpus, 0);
}

static void an_unknown_thread_hides_no_wait_of_a_known_one(void **state)
{
	fixture_vm(10, "kvm", 1, NULL);
	fixture_link("anon_inode:kvm-vcpu:1", "proc/10/fd/20");
	fixture_link("anon_inode:kvm-vcpu:2", "proc/10/fd/21");
	THREAD(10, .tid = 15, .guest_ticks = 5);
	examine();
	VCPU(10, 0, .run_s = 500, .delay_s = 500);
	examine();
	assert_int_equal(host.vms->nr_vcpus, 3);
	assert_int_equal(finding_of(10, FINDING_CONTENDED)->severity, SEVERITY_CRITICAL);
	assert_true(is_unavailable(FINDING_CONTENDED));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(interrupts_count_only_on_the_cpu_of_a_vcpu_that_runs),
		doctor_test(a_vcpu_that_only_passes_a_flooded_cpu_is_not_slowed),
		doctor_test(steal_from_the_host_is_told_from_a_wait),
		doctor_test(a_low_clock_is_blamed_on_what_holds_it),
		doctor_test(a_clock_that_rests_or_misses_its_turbo_is_healthy),
		doctor_test(a_memory_stall_is_blamed_on_the_host_or_on_the_limit_that_is_reached),
		doctor_test(the_stalls_of_another_process_in_its_cgroup_are_not_the_vms),
		doctor_test(swapping_that_no_cgroup_accounts_for_clears_no_vm),
		doctor_test(the_plan_takes_a_whole_core_and_slows_no_third_vm),
		doctor_test(vms_on_one_core_are_parted_only_while_another_idles),
		doctor_test(a_vm_may_have_both_threads_of_a_core),
		doctor_test(a_slow_core_is_the_last_choice),
		doctor_test(a_guest_that_uses_all_its_vcpus_is_told_so_but_is_no_fault),
		doctor_test(what_was_not_measured_is_unavailable),
		doctor_test(unplugged_vcpus_do_not_count),
		doctor_test(an_unknown_thread_hides_no_wait_of_a_known_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
