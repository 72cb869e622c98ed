// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "daemon/supervisor.h"
#include "fake_host.h"
#include "sched/mechanism.h"

static const struct backend_exit stall = {
	.ended = true,
	.reason = "stall",
	.message = "for 5 s",
	.dump = "CPU 0\n  task \033[2J\n",
};
static const struct backend_exit hotplug = { .ended = true, .routine = true, .reason = "hotplug" };
static const struct backend_exit sysrq = { .ended = true, .operator= true, .reason = "sysrq-S" };

static struct supervisor start(void)
{
	struct supervisor supervisor;

	assert_int_equal(supervisor_start(&supervisor, &fake_settings, 0), 0);
	assert_contains(fixture_take_log(),
			"scheduling with the fake backend; mechanisms: scatter, io");
	return supervisor;
}

static int tick(struct supervisor *supervisor)
{
	return supervisor_step(supervisor, supervisor->due_ms);
}

static int end_with(struct supervisor *supervisor, struct backend_exit end)
{
	fake.next_exit = end;
	return tick(supervisor);
}

static void a_kernel_that_may_deadlock_is_loaded_only_after_boot(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };

	fixture_write("", "run/systemd/system/unit");
	fixture_write("9.5 1.0\n", "proc/uptime");
	fixture_btf("psi_trigger.state psi_trigger_create_rtpoll_worker()");
	supervisor = start();
	supervisor_stop(&supervisor);

	fixture_btf("psi_trigger.state");
	assert_int_equal(supervisor_start(&supervisor, &fake_settings, 0) ?: tick(&supervisor), 0);
	assert_contains(fixture_take_log(), "waiting for the boot to end");
	assert_true(!fake.loaded && supervisor.state.awaits == AWAITS_BOOT);
	fixture_write("900.5 1.0\n", "proc/uptime");
	assert_int_equal(tick(&supervisor), 0);
	assert_true(fake.loaded);
	assert_int_equal(supervisor.state.reloads, 0);
}

static void routine_exits_reload_at_once(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	for (int i = 0; i < 10; i++) {
		assert_int_equal(end_with(&supervisor, hotplug), 0);
		assert_true(fake.loaded);
	}
	assert_int_equal(supervisor.state.reloads, 10);
	assert_int_equal(supervisor.state.ejections, 0);
}

static void no_reload_loops_and_none_gives_up(void **state)
{
	const struct backend_exit causes[] = {
		hotplug,
		{ .outdated = true, .reason = "a module" },
		{ .ended = true, .for_cookie = true, .message = "a cookie" },
	};

	array_for_each(cause, causes, ARRAY_SIZE(causes)) {
		AUTO(supervisor_stop) struct supervisor supervisor = start();
		int64_t ended_ms;

		while (supervisor.due_ms < 3600 * 1000)
			assert_int_equal(end_with(&supervisor, *cause), 0);
		assert_in_range(supervisor.state.reloads, 100, 300);

		/* A load that lasts ends the pauses. */
		fake.next_exit = (struct backend_exit){ 0 };
		for (int second = 0; second < 60; second++)
			assert_int_equal(tick(&supervisor), 0);
		ended_ms = supervisor.due_ms;
		assert_int_equal(end_with(&supervisor, *cause), 0);
		assert_in_range(supervisor.due_ms - ended_ms, 0, 1000);
		supervisor_stop(&supervisor);
		fixture_take_log();
	}
}

static void a_reload_waits_for_a_real_time_thread_that_fills_a_cpu(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();
	struct fixture_thread thread = { .tid = 21, .realtime = true, .runnable = true, .cpu = 2 };

	fixture_btf("sched_dl_entity.dl_bw_attached");
	fixture_write("7.3.8\n", "proc/sys/kernel/osrelease");
	fixture_process(20, "pmd", "pmd");
	fixture_thread(20, thread);
	fake_settings.config.disabled_mechanisms = MECHANISM_BIT(MECHANISM_IO);
	assert_int_equal(supervisor_reconfigure(&supervisor, 0) ?: tick(&supervisor), 0);
	assert_contains(fixture_take_log(), "real-time thread 21 fills CPU 2");
	assert_true(fake.loaded && !supervisor.state.reloads &&
		    supervisor.state.reload_awaits == 21);

	thread.runnable = false;
	fixture_thread(20, thread);
	assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(fake.settings.mechanisms, MECHANISM_BIT(MECHANISM_SCATTER));
	assert_int_equal(supervisor.state.reload_awaits, 0);
}

static void a_change_of_the_host_is_followed_without_a_signal(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	fixture_write("up smp (concur) max\n", "sys/kernel/debug/sched/cgroup_mode");
	assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(fake.settings.share_by, SHARE_BY_VCPU);
	fixture_write("Y\n", "sys/module/kvm_intel/parameters/enable_ipiv");
	assert_int_equal(tick(&supervisor) ?: tick(&supervisor), 0);
	assert_true(fake.settings.hides_ipis);
	assert_int_equal(supervisor.state.reloads, 2);
}

static void a_mechanism_that_the_kernel_refuses_is_reported(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	fake.lacks = MECHANISM_BIT(MECHANISM_IO);
	assert_int_equal(end_with(&supervisor, hotplug), 0);
	assert_int_equal(supervisor.state.lacks, MECHANISM_BIT(MECHANISM_IO));
	assert_int_equal(supervisor.state.mechanisms, MECHANISM_BIT(MECHANISM_SCATTER));
}

static void an_operator_is_obeyed(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	assert_int_equal(end_with(&supervisor, sysrq), -ECANCELED);
	assert_false(fake.loaded);
	assert_contains(fixture_take_log(), "sysrq-S");
}

static void ejections_back_off_and_then_give_up(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	for (int delay_ms = 500; delay_ms <= 4000; delay_ms *= 2) {
		int64_t ejected_ms = supervisor.due_ms;

		assert_int_equal(end_with(&supervisor, stall), 0);
		assert_contains(fixture_take_log(),
				"stall: for 5 s\nkvmsched: | CPU 0\nkvmsched: |   task \\x1b[2J\n");
		assert_int_equal(supervisor_step(&supervisor, ejected_ms + delay_ms - 1), 0);
		assert_false(fake.loaded);
		assert_int_equal(supervisor_step(&supervisor, ejected_ms + delay_ms), 0);
		assert_true(fake.loaded);
	}
	assert_int_equal(end_with(&supervisor, stall), -ECANCELED);
	assert_int_equal(supervisor.state.ejections, 5);
	assert_string_equal(supervisor.state.last_exit, "stall: for 5 s");
}

static void rare_ejections_are_forgiven(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	for (int i = 0; i < 10; i++) {
		assert_int_equal(end_with(&supervisor, stall), 0);
		for (int second = 0; second < 200; second++)
			assert_int_equal(tick(&supervisor), 0);
	}
}

static void failed_reloads_count_as_failures(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	fake.start_error = -EBUSY;
	assert_int_equal(end_with(&supervisor, hotplug), 0);
	for (int i = 0; i < 3; i++)
		assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(tick(&supervisor), -ECANCELED);
	assert_int_equal(supervisor.state.reloads, 0);
}

static void a_reload_repeats_the_preflight(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	fixture_write("1\n", "sys/devices/system/cpu/smt/active");
	fixture_btf("task_struct.core_cookie");
	assert_int_equal(end_with(&supervisor, hotplug), 0);
	assert_false(fake.loaded);
}

static void assert_selections(struct supervisor *supervisor, unsigned int nr, pid_t last_pid)
{
	assert_int_equal(tick(supervisor), 0);
	assert_int_equal(fake.nr_selections, nr);
	assert_int_equal(fake.last_pid, last_pid);
}

static void vms_are_judged_once_for_each_load(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };

	fixture_process(10, "kvm", "kvm|-name|web-1");
	fixture_process(11, "kvm", "kvm|-name|mail");
	fixture_process(12, "kvm", "kvm|-name|db");
	fake_select("db");
	fake_select("web-*");
	fake.first_vm = 10;
	fake.nr_vms = 2;
	supervisor = start();
	assert_true(fake.settings.terms.opted_out);
	assert_selections(&supervisor, 1, 10);

	fake.nr_vms = 3;
	assert_selections(&supervisor, 2, 12);
	assert_selections(&supervisor, 2, 12);

	assert_int_equal(end_with(&supervisor, hotplug), 0);
	assert_selections(&supervisor, 4, 12);
	assert_false(fake.last_terms.opted_out);

	/* All get new vCPU threads, as at a reboot, and another VM takes over one pid. */
	fixture_process(12, "kvm", "kvm|-name|other");
	fake.vcpu_tid++;
	assert_selections(&supervisor, 7, 12);
	assert_true(fake.last_terms.opted_out);
}

static void a_new_configuration_reaches_running_vms(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();
	struct vm_rule rule = { .pattern = "db",
				.settings = { .are_set = 1 << SETTING_CLASS,
					      .class = CLASS_LATENCY } };

	fixture_process(10, "kvm", "kvm|-name|db");
	fake.first_vm = 10;
	fake.nr_vms = 1;
	fake_settings.config.rules = &rule;
	for (int round = 0; round < 3; round++) {
		fake_settings.config.nr_rules = round != 1;
		assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
		assert_int_equal(fake.last_terms.class, round == 1 ? CLASS_NORMAL : CLASS_LATENCY);
	}
	assert_int_equal(supervisor.state.reloads, 0);

	fake.nr_vms = 0;
	assert_selections(&supervisor, 4, 10);
	assert_int_equal(fake.last_terms.class, CLASS_NORMAL);

	fake_settings.config.disabled_mechanisms = MECHANISM_BIT(MECHANISM_IO);
	assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
	assert_int_equal(fake.settings.mechanisms, MECHANISM_BIT(MECHANISM_SCATTER));
}

static void a_vm_that_ends_as_the_last_rule_goes_leaves_no_terms(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();
	struct vm_rule rule = { .pattern = "db",
				.settings = { .are_set = 1 << SETTING_CLASS,
					      .class = CLASS_LATENCY } };

	fixture_process(10, "kvm", "kvm|-name|db");
	fake.first_vm = 10;
	fake.nr_vms = 1;
	fake_settings.config.rules = &rule;
	fake_settings.config.nr_rules = 1;
	assert_selections(&supervisor, 1, 10);

	fixture_remove("proc/10");
	fake_settings.config.nr_rules = 0;
	assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
	fake.nr_vms = 0;
	assert_selections(&supervisor, 2, 10);
	assert_int_equal(fake.last_terms.class, CLASS_NORMAL);
}

static void reservations_are_fitted_again_as_vms_come_and_go(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();
	struct vm_rule rule = { .pattern = "db",
				.settings = { .are_set = 1 << SETTING_RESERVE,
					      .reserve.number = 0.75 } };

	fixture_write("0\n", "sys/devices/system/cpu/online");
	for (int pid = 10; pid <= 11; pid++)
		fixture_process(pid, "kvm", "kvm|-name|db");
	fake_settings.config.rules = &rule;
	fake_settings.config.nr_rules = 1;
	fake.first_vm = 10;
	fake.nr_vms = 1;
	assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(fake.last_terms.reserve, 3 * RESERVE_CPU / 4);
	fake.nr_vms = 2;
	assert_int_equal(tick(&supervisor), 0);
	assert_in_range(fake.last_terms.reserve, 0.14 * RESERVE_CPU, 0.15 * RESERVE_CPU);
	fake.first_vm = 11;
	fake.nr_vms = 1;
	assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(fake.last_terms.reserve, 3 * RESERVE_CPU / 4);
}

static void a_user_gets_no_reservation_by_a_name(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();
	struct vm_rule rule = { .pattern = "db",
				.settings = { .are_set = 1 << SETTING_RESERVE,
					      .reserve.number = 1 } };

	fixture_write("0-3\n", "sys/devices/system/cpu/online");
	fixture_process(10, "kvm", "kvm|-name|db");
	fixture_thread(
		10, (struct fixture_thread){ .tid = 10, .uid = 1000, .cgroup = "/user.slice/a" });
	fake_settings.config.rules = &rule;
	fake_settings.config.nr_rules = 1;
	fake.first_vm = 10;
	fake.nr_vms = 1;
	assert_int_equal(tick(&supervisor), 0);
	assert_int_equal(fake.last_terms.reserve, 0);
	assert_contains(fixture_take_log(), "db");
}

static void a_pattern_that_matches_no_vm_is_warned_of_once(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };
	const char *log;

	fixture_process(10, "kvm", "kvm|-name|db");
	fake_select("db");
	fake_select("qemu-system-x86");
	fake.first_vm = 10;
	fake.nr_vms = 1;
	assert_int_equal(supervisor_start(&supervisor, &fake_settings, 0), 0);
	for (int second = 0; second < 30; second++)
		assert_int_equal(tick(&supervisor), 0);
	log = fixture_take_log();
	assert_contains(log, "--vm qemu-system-x86 matches no running VM");
	assert_null(strstr(strstr(log, "matches no") + 1, "matches no"));
}

static void start_proxmox_vm(pid_t pid, unsigned int vmid, const char *name)
{
	char text[64];

	snprintf(text, sizeof(text), "kvm|-id|%u|-name|%s", vmid, name);
	fixture_process(pid, "kvm", text);
	snprintf(text, sizeof(text), "0::/qemu.slice/%u.scope\n", vmid);
	fixture_write(text, "proc/%d/cgroup", pid);
	fake.first_vm = 10;
	fake.nr_vms++;
}

static void a_vm_cannot_choose_itself_by_its_name_or_its_tag(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = { 0 };

	start_proxmox_vm(10, 107, "web");
	start_proxmox_vm(11, 108, "tagged");
	fixture_write("tags: gold\n", "etc/pve/qemu-server/108.conf");
	start_proxmox_vm(12, 109, "mail");
	fixture_write("tags: db;107\n", "etc/pve/qemu-server/109.conf");
	fake_select("107");
	fake_select("db");
	fake_select("tag:gold");
	supervisor = start();
	for (int second = 0; second < 10; second++) {
		assert_int_equal(tick(&supervisor), 0);
		if (second == 3) {
			start_proxmox_vm(13, 110, "107");
			start_proxmox_vm(14, 111, "tag:gold");
		}
	}
	assert_int_equal(fake.nr_selections, 2);
	assert_in_range(fake.last_pid, 10, 11);
	assert_false(fake.last_terms.opted_out);
}

static void shares_follow_the_kernel_unless_configured(void **state)
{
	AUTO(supervisor_stop) struct supervisor supervisor = start();

	assert_int_equal(fake.settings.share_by, SHARE_BY_VM);
	fixture_write("up smp (concur) max\n", "sys/kernel/debug/sched/cgroup_mode");
	assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
	assert_int_equal(fake.settings.share_by, SHARE_BY_VCPU);
	fixture_write("up (smp) concur max\n", "sys/kernel/debug/sched/cgroup_mode");
	assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
	assert_int_equal(fake.settings.share_by, SHARE_BY_VM);
	fake_settings.config.share_by = SHARE_BY_VCPU;
	assert_int_equal(supervisor_reconfigure(&supervisor, 0), 0);
	assert_int_equal(supervisor.state.share_by, SHARE_BY_VCPU);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fake_host_test(a_kernel_that_may_deadlock_is_loaded_only_after_boot),
		fake_host_test(routine_exits_reload_at_once),
		fake_host_test(no_reload_loops_and_none_gives_up),
		fake_host_test(a_reload_waits_for_a_real_time_thread_that_fills_a_cpu),
		fake_host_test(a_change_of_the_host_is_followed_without_a_signal),
		fake_host_test(a_mechanism_that_the_kernel_refuses_is_reported),
		fake_host_test(an_operator_is_obeyed),
		fake_host_test(ejections_back_off_and_then_give_up),
		fake_host_test(rare_ejections_are_forgiven),
		fake_host_test(failed_reloads_count_as_failures),
		fake_host_test(a_reload_repeats_the_preflight),
		fake_host_test(vms_are_judged_once_for_each_load),
		fake_host_test(a_new_configuration_reaches_running_vms),
		fake_host_test(a_vm_that_ends_as_the_last_rule_goes_leaves_no_terms),
		fake_host_test(reservations_are_fitted_again_as_vms_come_and_go),
		fake_host_test(a_user_gets_no_reservation_by_a_name),
		fake_host_test(a_pattern_that_matches_no_vm_is_warned_of_once),
		fake_host_test(a_vm_cannot_choose_itself_by_its_name_or_its_tag),
		fake_host_test(shares_follow_the_kernel_unless_configured),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
