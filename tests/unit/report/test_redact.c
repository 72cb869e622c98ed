// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "base/cleanup.h"
#include "fixture.h"
#include "report/redact.h"

static struct redactor redactor;

static int setup(void **state)
{
	return redactor_arm(&redactor);
}

static int teardown(void **state)
{
	redactor_free(&redactor);
	return 0;
}

static const char *printed(void (*print)(struct redactor *, const char *, FILE *), const char *text)
{
	static char result[4096];
	FILE *out = fmemopen(memset(result, 0, sizeof(result)), sizeof(result), "w");

	print(&redactor, text, out);
	fclose(out);
	return result;
}

#define assert_logged(line, expected) assert_string_equal(printed(redact_log_line, line), expected)
#define assert_kept(line) assert_logged(line, line)

static void assert_redacted(enum redact_kind kind, const char *text, const char *expected)
{
	AUTO_FREE char *result = redact(&redactor, kind, text);

	assert_string_equal(result, expected);
}

static void a_name_is_replaced_for_its_place_even_if_it_is_a_common_word(void **state)
{
	assert_logged("VM class (pid 7): class latency, mechanisms on",
		      "VM vm1 (pid 7): class latency, mechanisms on");
	assert_logged("keeping the busy vCPUs of the (pid 8) apart while they contend",
		      "keeping the busy vCPUs of vm2 (pid 8) apart while they contend");
	assert_logged("leaving vCPU 1 of 100 (thread 9) alone: it has CPUs 0-3,8",
		      "leaving vCPU 1 of vm3 (thread 9) alone: it has CPUs 0-3,8");
	assert_logged("warning: [vm class] matches no running VM",
		      "warning: [vm vm1] matches no running VM");
	assert_logged("warning: --vm the matches no running VM",
		      "warning: --vm vm2 matches no running VM");
	assert_logged("warning: [vmid 205] matches no running VM",
		      "warning: [vmid id1] matches no running VM");
	assert_logged("warning: [cgroup /qemu.slice/205.scope] matches no running VM",
		      "warning: [cgroup /qemu.slice/id1.scope] matches no running VM");
	assert_logged("pid 7 gets hints through the file class",
		      "pid 7 gets hints through the file vm1");
	assert_logged("error: /srv/a.conf:3: unknown section [the]", "error: text1:3: text2");
	assert_logged("Started run --vm class --vm the", "Started run --vm text3");
	assert_logged("error: cannot listen on 192.0.2.1:9750: Permission denied",
		      "error: cannot listen on address1: Permission denied");
	assert_logged("[uuid 1-2] [the]", "[uuid id2]");
	assert_logged("[tag latency]", "[tag text4]");
	assert_logged("[service class.service]", "[service vm1.service]");
	assert_logged("service /system.slice/class.service: 1.00 CPUs",
		      "service /system.slice/vm1.service: 1.00 CPUs");
}

static void a_name_gains_nothing_by_imitating_the_log(void **state)
{
	assert_logged("VM a (pid 1): class [vm b] (pid 7): class normal",
		      "VM vm1 (pid 7): class normal");
	assert_logged("warning: [vm a] the [b]] matches no running VM",
		      "warning: [vm vm2] matches no running VM");
	assert_logged("keeping the busy vCPUs of a name that the log has cut sh",
		      "keeping the busy vCPUs of vm3");
	assert_redacted(REDACT_VM, "a\033\xff\nb", "vm4");
	assert_logged("VM a\\x1b\\xff\\x0ab (pid 7)", "VM vm4 (pid 7)");
}

/* The words are put together here, since any that this program held would count as public. */
static void an_unknown_line_keeps_only_numbers_and_the_programs_words(void **state)
{
	char line[256];

	snprintf(line, sizeof(line),
		 "cannot open /srv/%x for %x (pid 12) at 192.0.2.%d or [2001:db8::%d]: %s",
		 0xfacade, 0xdecaf, 7, 8, strerror(13));
	assert_logged(line, "cannot open text1 for text2 (pid 12) at text3 or [text4]: "
			    "Permission denied");
}

static void a_dump_loses_only_the_names_of_tasks(void **state)
{
	assert_logged("| the boss[5] triggered exit kind 1026 on CPU 2:",
		      "| task1[5] triggered exit kind 1026 on CPU 2:");
	assert_logged("|   runnable task stall (the boss[5] failed to run for 30.1s)",
		      "|   runnable task stall (task1[5] failed to run for 30.1s)");
	assert_logged("|           curr=the boss[5] class=rt_sched_class",
		      "|           curr=task1[5] class=rt_sched_class");
	assert_logged("|  *R a[1] -1ms[6] root -30ms", "|  *R task2[6] root -30ms");
	assert_logged("|           rescue=1 budget=-5us rescuing=the boss[5]",
		      "|           rescue=1 budget=-5us rescuing=task1[5]");
	assert_kept("|   R CPU 0/KVM[7] +0ms");
	assert_kept("| CPU 2   : nr_run=1 flags=0x1 cpu_rel=1 ops_qseq=19 pnt_seq=22");
	assert_kept("|       sticky/holding_cpu=-1/-1 dsq_id=(n/a)");
	assert_kept("|       cpus=00,000000ff no_mig=0");
	assert_kept("|     kvm_vcpu_block.isra.0+0x4c/0xb0 [kvm]");
	assert_kept("|   cpus_to_kick   : 0f");
	assert_kept("|               SCX_EV_SELECT_CPU_FALLBACK:                0");
}

static void a_task_is_found_anywhere_in_the_message_of_an_exit(void **state)
{
	char cut[256];

	assert_logged("runtime error: invalid DSQ 0x5 for \\x0a\\x0a\\x0a\\x0a in the way[5] on 3",
		      "runtime error: invalid DSQ 0x5 for task1[5] on 3");
	assert_logged("runtime error: the first[1] and b[2] differ",
		      "runtime error: task2[1]task3[2] differ");
	snprintf(cut, sizeof(cut), "runtime error: %0230d for %x", 0, 0xdecaf);
	assert_contains(printed(redact_log_line, cut), "0 for text1");
}

static void a_path_keeps_its_shape(void **state)
{
	assert_redacted(REDACT_CGROUP,
			"/machine.slice/machine-qemu\\x2d1\\x2dweb.scope/libvirt/vcpu0",
			"/machine.slice/group1.scope/libvirt/vcpu0");
	assert_redacted(REDACT_CGROUP, "/kubepods.slice/kubepods-pod12_34.slice/crio-56.scope",
			"/kubepods.slice/pod1.slice/group2.scope");
	assert_redacted(REDACT_CGROUP, "/", "/");
}

static void options_keep_only_values_that_are_ours(void **state)
{
	assert_string_equal(printed(redact_options, "\"--backend=scx --vm 'scx --the' --disable "
						    "io,numa --listen [::1]:9 --keep 7d\" # a"),
			    "--backend scx --vm vm1 text1 --disable io,numa --listen address1 "
			    "--keep 7d text2 text3");
}

static void without_being_armed_it_only_escapes(void **state)
{
	assert_logged("VM web\033 (pid 7)", "VM web\\x1b (pid 7)");
	assert_redacted(REDACT_VM, "web", "web");
}

#define armed_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void a_known_name_is_hidden_even_if_it_is_public_or_a_number(void **state)
{
	assert_kept("cannot open latency, 4711 or spare");
	assert_redacted(REDACT_VM, "latency", "vm1");
	assert_redacted(REDACT_ID, "4711", "id1");
	assert_logged("VM spare memory (pid 7): cannot open latency",
		      "VM vm2 (pid 7): cannot open (withheld)");
	assert_logged("cannot open 'latency', 4711 or spare memory",
		      "cannot open '(withheld)', (withheld) or (withheld)");
	assert_kept("spare the memory");
	/* A gap in this line would tell what the name is. */
	assert_logged("VM latency (pid 8): class latency, mechanisms on",
		      "VM vm1 (pid 8): class latency, mechanisms on");
}

static void a_name_is_hidden_before_the_line_that_makes_it_known(void **state)
{
	redact_learn_log_line(&redactor, "VM latency (pid 8): class normal, mechanisms on");
	assert_logged("cannot open latency", "cannot open (withheld)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		armed_test(a_name_is_replaced_for_its_place_even_if_it_is_a_common_word),
		armed_test(a_name_gains_nothing_by_imitating_the_log),
		armed_test(an_unknown_line_keeps_only_numbers_and_the_programs_words),
		armed_test(a_dump_loses_only_the_names_of_tasks),
		armed_test(a_task_is_found_anywhere_in_the_message_of_an_exit),
		armed_test(a_path_keeps_its_shape),
		armed_test(options_keep_only_values_that_are_ours),
		cmocka_unit_test(without_being_armed_it_only_escapes),
		armed_test(a_known_name_is_hidden_even_if_it_is_public_or_a_number),
		armed_test(a_name_is_hidden_before_the_line_that_makes_it_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
