// SPDX-License-Identifier: GPL-2.0-only
#include "fixture_vm.h"
#include "host/survey.h"
#include "stats/attention.h"

static void a_vms_figures_come_from_its_threads(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };
	const struct figure *figures;

	fixture_vm(10, "kvm", 2, NULL);
	fixture_write("0\n", "sys/kernel/debug/kvm/10-9/halt_poll_success_ns");
	fixture_write("0\n", "sys/kernel/debug/kvm/10-9/halt_poll_fail_ns");
	fixture_survey(&host);
	assert_non_null(host.vms[0].figures[FIGURE_WAIT].why_not);

	VCPU(10, 0, .run_s = 600, .delay_s = 400, .runnable = true, .cpu = 2);
	VCPU(10, 1, .run_s = 200, .runnable = true, .cpu = 2);
	THREAD(10, .tid = 10, .run_s = 100, .delay_s = 300);
	fixture_write("150000000000\n", "sys/kernel/debug/kvm/10-9/halt_poll_success_ns");
	fixture_write("50000000000\n", "sys/kernel/debug/kvm/10-9/halt_poll_fail_ns");
	fixture_survey(&host);

	figures = host.vms[0].figures;
	assert_figure(figures[FIGURE_RUN], 0.4);
	assert_figure(figures[FIGURE_WAIT], 0.2);
	assert_figure(figures[FIGURE_WORST_WAIT], 0.4);
	assert_figure(figures[FIGURE_HELD], 0);
	assert_figure(figures[FIGURE_POLL], 0.1);
	assert_figure(figures[FIGURE_STACKED], 1);
	assert_figure(figures[FIGURE_IO_RUN], 0.1);
	assert_figure(figures[FIGURE_IO_WAIT], 0.3);
	assert_contains(figures[FIGURE_BOOSTS].why_not, "daemon");
}

static void a_starved_thread_waits_although_no_counter_moves(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };

	fixture_vm(10, "kvm", 2, NULL);
	VCPU(10, 0, .runnable = true);
	VCPU(10, 1, .runnable = true, .on_cpu = true, .cpu = 1); /* without a tick */
	fixture_survey(&host);
	fixture_survey(&host);
	assert_figure(host.vms[0].threads[1].figures[FIGURE_WAIT], 1);
	assert_figure(host.vms[0].threads[2].figures[FIGURE_WAIT], 0);

	/* When the kernel at last reports that wait, it is not counted again. */
	VCPU(10, 0, .delay_s = 1100);
	fixture_survey(&host);
	assert_figure(host.vms[0].threads[1].figures[FIGURE_WAIT], 0.1);
	assert_figure(host.vms[0].figures[FIGURE_STACKED], 0);
}

static void an_ancestors_throttling_is_shared_out(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };

	fixture_vm(10, "kvm", 1, "/slice/a");
	fixture_vm(20, "kvm", 1, "/slice/b");
	fixture_quota("/slice", "50000 100000\n", 0);
	fixture_survey(&host);
	VCPU(10, 0, .delay_s = 800, .cgroup = "/slice/a");
	VCPU(20, 0, .delay_s = 400, .cgroup = "/slice/b");
	fixture_quota("/slice", "50000 100000\n", 900);
	fixture_survey(&host);

	assert_figure(host.vms[0].figures[FIGURE_HELD], 0.6);
	assert_figure(host.vms[0].figures[FIGURE_WAIT], 0.2);
	assert_figure(host.vms[1].figures[FIGURE_HELD], 0.3);

	fixture_write("enabled\n", "sys/kernel/sched_ext/state");
	fixture_survey(&host);
	assert_contains(host.vms[0].figures[FIGURE_HELD].why_not, "sched_ext");
}

static struct snapshot daemon_says(unsigned int reloads, uint64_t count)
{
	struct sched_vm *vm = calloc(1, sizeof(*vm));

	*vm = (struct sched_vm){ .pid = 10, .vcpus = calloc(1, sizeof(*vm->vcpus)), .nr_vcpus = 1 };
	vm->vcpus[0] = (struct sched_vcpu){ .tid = 11, .boosts = count, .spins = 2 * count };
	vm->counters.roles[ROLE_VCPU] =
		(struct role_times){ .wait_ns = count, .throttled_ns = 3 * count };
	return (struct snapshot){
		.daemon.reloads = reloads,
		.sched = { .vms = vm,
			   .nr_vms = 1,
			   .probes = { { .name = "spin", .live = true } },
			   .nr_probes = 1 },
	};
}

static void the_daemon_adds_its_counts_until_it_reloads(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };

	fixture_vm(10, "kvm", 1, "/a");
	fixture_quota("/a", "50000 100000\n", 0);
	fixture_survey_with(&host, daemon_says(0, 0));
	VCPU(10, 0, .delay_s = 800, .cgroup = "/a");
	fixture_survey_with(&host, daemon_says(0, 100));
	assert_figure(host.vms[0].figures[FIGURE_HELD], 0.6);
	assert_figure(host.vms[0].figures[FIGURE_BOOSTS], 0.1);
	assert_figure(host.vms[0].figures[FIGURE_SPINS], 0.2);

	fixture_survey_with(&host, daemon_says(1, 5));
	assert_non_null(host.vms[0].figures[FIGURE_BOOSTS].why_not);
}

static void without_schedstat_waits_are_unavailable(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };

	fixture_vm(10, "kvm", 1, NULL);
	fixture_remove("proc/10/task/11/schedstat");
	fixture_survey(&host);
	VCPU(10, 0, .run_s = 500);
	fixture_remove("proc/10/task/11/schedstat");
	fixture_survey(&host);
	assert_figure(host.vms[0].figures[FIGURE_RUN], 0.5);
	assert_contains(host.vms[0].figures[FIGURE_WAIT].why_not, "schedstat");
	assert_contains(host.vms[0].figures[FIGURE_POLL].why_not, "debugfs");
}

static void on_a_large_host_the_glances_go_to_the_vms_that_wait_most(void **state)
{
	AUTO(snapshot_free) struct snapshot snapshot = { 0 };

	for (int pid = 10; pid <= 40; pid += 10)
		fixture_vm(pid, "kvm", 2, NULL);
	fixture_survey(&snapshot);
	assert_int_equal(attention_share(&snapshot, 7), 6);
	for (int round = 1; round <= 2; round++) {
		VCPU(20, 0, .run_s = 500L * round, .delay_s = 100L * round, .runnable = true,
		     .cpu = 2);
		VCPU(20, 1, .run_s = 500L * round, .delay_s = 100L * round, .runnable = true,
		     .cpu = 3);
		VCPU(30, 0, .run_s = 500L * round, .delay_s = 500L * round, .runnable = true,
		     .cpu = 1);
		VCPU(30, 1, .run_s = 500L * round, .delay_s = 500L * round, .runnable = true,
		     .cpu = 1);
		fixture_survey(&snapshot);
		assert_int_equal(attention_share(&snapshot, 12), 12);
		assert_int_equal(attention_share(&snapshot, 11), 6);
		assert_int_equal(attention_share(&snapshot, 5), 3);
		survey_glance(fixture_root(), &snapshot);
	}
	assert_figure(snapshot.vms[0].figures[FIGURE_STACKED], 0);
	assert_contains(snapshot.vms[1].figures[FIGURE_STACKED].why_not, "too many threads");
	assert_figure(snapshot.vms[2].figures[FIGURE_STACKED], 1);
	assert_true(snapshot.vms[2].threads[1].latest.nr_looks >
		    snapshot.vms[1].threads[1].latest.nr_looks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(on_a_large_host_the_glances_go_to_the_vms_that_wait_most),
		fixture_test(a_vms_figures_come_from_its_threads),
		fixture_test(a_starved_thread_waits_although_no_counter_moves),
		fixture_test(an_ancestors_throttling_is_shared_out),
		fixture_test(the_daemon_adds_its_counts_until_it_reloads),
		fixture_test(without_schedstat_waits_are_unavailable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
