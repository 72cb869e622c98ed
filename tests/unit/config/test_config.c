// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "config/config.h"
#include "fixture.h"
#include "sched/mechanism.h"
#include "stats/findings.h"

#define LONG_NAME "a-name-that-is-far-longer-than-the-49-bytes-of-an-inih-section"
#define SETTINGS(...) config_settings(&config, &(struct vm_label){ .name = __VA_ARGS__ })

static struct config read_text(const char *text)
{
	struct config_errors errors;
	struct config config = { 0 };

	fixture_write(text, "conf");
	if (config_read(fixture_path("conf"), &config, &errors))
		fail_msg("line %u: %s", errors.items[0].line, errors.items[0].message);
	return config;
}

static void assert_file_refused(const char *name, unsigned int line, const char *cause)
{
	struct config_errors errors;
	struct config config;

	assert_int_equal(config_read(fixture_path("%s", name), &config, &errors), -EINVAL);
	assert_int_equal(errors.nr, 1);
	assert_int_equal(errors.items[0].line, line);
	assert_contains(errors.items[0].message, cause);
}

static void assert_refused(const char *text, unsigned int line, const char *cause)
{
	fixture_write(text, "conf");
	assert_file_refused("conf", line, cause);
}

static void assert_means_the_same(const char *text)
{
	AUTO(config_free) struct config config = read_text(text);

	assert_int_equal(config.disabled_mechanisms,
			 MECHANISM_BIT(MECHANISM_IO) | MECHANISM_BIT(MECHANISM_IPI));
	assert_int_equal(SETTINGS("db-1", "").class, CLASS_LATENCY);
	assert_int_equal(config_turn_us(&config, CLASS_LATENCY), 3000);
	assert_int_equal(SETTINGS("DB-1", "").class, CLASS_NORMAL);
}

static void every_spelling_means_the_same(void **state)
{
	assert_means_the_same("[global]\nversion=1\ndisable=io,ipi\nlatency_turn=3ms\n"
			      "[vm db-*]\nclass=latency");
	assert_means_the_same("\ufeff[GLOBAL]\r\nDisable = IO, IPI\r\nLatency-Turn = 3 MS\r\n\r\n"
			      "[VM db-*]\r\nCLASS = Latency\r\n");
	assert_means_the_same("disable: io ipi\r\tlatency turn\t=\t3000us\r"
			      "  [ vm \"db-*\" ] # a\r    class = 'latency' ; b\r");
	assert_means_the_same("; a\ndisable = \"io\", \"ipi\" # b\nlatency_turn\u00a0= .003s\n"
			      "[vm:\u201cdb-*\u201d]\nclass=\"latency\"");
}

static void later_sections_override_key_by_key(void **state)
{
	AUTO(config_free)
	struct config config =
		read_text("[vm *]\nclass = throughput\n[vm web-[0-9]]\nopt_out = yes\n"
			  "[vm web-1]\nclass = normal\n[vm " LONG_NAME "]\nopt_out = on\n"
			  "[vm 'a #b']\nopt_out = 1\n");

	assert_int_equal(SETTINGS("web-2", "").class, CLASS_THROUGHPUT);
	assert_true(SETTINGS("web-1", "").opted_out);
	assert_int_equal(SETTINGS("web-1", "").class, CLASS_NORMAL);
	assert_false(SETTINGS("web-x", "").opted_out);
	assert_true(SETTINGS("a #b", "").opted_out);
	assert_true(SETTINGS(LONG_NAME, "").opted_out);
}

static void sections_pick_by_what_a_tenant_cannot_choose(void **state)
{
	AUTO(config_free)
	struct config config =
		read_text("[vmid 104]\nreserve = 1.5\nignore = throttled\n"
			  "[cgroup machine.slice/*\\x2ddb.scope]\nwhole_cores = yes\n"
			  "[cgroup /qemu.slice]\nignore = Oversized-VM\n");
	const struct vm_label both = { .name = "a", .cgroup = "/qemu.slice/104.scope" };

	assert_int_equal(amount_for(SETTINGS("a", "/qemu.slice/104.scope/vcpus").reserve, 4),
			 3 * RESERVE_CPU / 2);
	assert_int_equal(SETTINGS("104", "/qemu.slice/1040.scope").are_set, 0);
	assert_int_equal(SETTINGS("104", "/user.slice/qemu.slice/104.scope").are_set, 0);
	assert_true(SETTINGS("a", "/machine.slice/qemu\\x2ddb.scope/libvirt").whole_cores);
	assert_false(SETTINGS("db", "").whole_cores);
	assert_int_equal(config_ignored(&config, &both),
			 1 << FINDING_THROTTLED | 1 << FINDING_OVERSIZED);
}

static void mistakes_get_their_line_and_cause(void **state)
{
	char long_line[300] = "disable = io";

	assert_refused("\r\n[vm a]\r\nclas = latency", 3,
		       "unknown key 'clas'; did you mean 'class'?");
	assert_refused("zzz = 1", 1, "choose from version, disable");
	assert_refused("[vm a]\nclass = latancy", 2, "did you mean 'latency'?");
	assert_refused("disable = io, scater", 1, "did you mean 'scatter'?");
	assert_refused("class = latency", 1, "belongs in a section for VMs");
	assert_refused("[vm a]\nlisten = off", 2, "belongs in the [global] section");
	assert_refused("[globl]\nversion = 1", 1, "did you mean [global]?");
	assert_refused("[web]\nclass = latency", 1, "[vm NAME]");
	assert_refused("[vm]", 1, "needs a name");
	assert_refused("[vm \"a\" \"b\"]", 1, "one name");
	assert_refused("[vm a", 1, "must end with ']'");
	assert_refused("version", 1, "KEY = VALUE");
	assert_refused("version = 2", 1, "reads version 1");
	assert_refused("version = 1\nVERSION = 1", 2, "already set on line 1");
	assert_refused("latency_turn =", 1, "needs a value");
	assert_refused("latency_turn = 3", 1, "needs a unit");
	assert_refused("latency_turn = 1,5ms", 1, "not a duration");
	assert_refused("latency_turn = 3s", 1, "from 1ms to 16ms");
	assert_refused("listen = 9750", 1, "127.0.0.1:9750");
	assert_refused("listen = [::1]:65536", 1, "an address and a port");
	assert_refused("share_by = core", 1, "vcpu");
	assert_refused("allow_core_sched = maybe", 1, "neither yes nor no");
	assert_refused("[vmid web]", 1, "number");
	assert_refused("[vm a]\nreserve = -1", 2, "CPUs");
	assert_refused("[vm a]\nreserve = 1,5", 2, "CPUs");
	assert_refused("[vm a]\nignore = throtled", 2, "did you mean 'throttled'?");
	memset(long_line + strlen(long_line), ',', 250);
	assert_refused(long_line, 1, "at most");
}

static void amounts_are_cpus_or_a_part_of_the_vcpus(void **state)
{
	AUTO(config_free)
	struct config config =
		read_text("[vm *]\nreserve = ALL\nlimit = 2.5 CPUs\nbaseline = 12.5 %\n"
			  "credit = 1.5h\nwhen-spent = Limit\nclass = spare\n"
			  "[vm free]\nreserve = 0\nlimit = none\nbaseline = none\ncredit = 0\n");
	const struct vm_settings set = SETTINGS("a", ""), lifted = SETTINGS("free", "");

	assert_int_equal(amount_for(set.reserve, 8), 8 * RESERVE_CPU);
	assert_int_equal(amount_for(set.limit, 8), 5 * RESERVE_CPU / 2);
	assert_int_equal(amount_for(set.baseline, 8), RESERVE_CPU);
	assert_float_equal(set.credit_s, 5400, 0);
	assert_int_equal(set.when_spent, WHEN_SPENT_LIMIT);
	assert_int_equal(set.class, CLASS_SPARE);
	assert_false(lifted.reserve.number || lifted.limit.number || lifted.baseline.number ||
		     lifted.credit_s);
}

static void sections_pick_by_range_tag_uuid_and_service(void **state)
{
	AUTO(config_free)
	struct config config = read_text("[vmid 100 - 199]\nlimit = 1\n[tag gold*]\nlimit = 2\n"
					 "[uuid 6F1C2A9E-3B7D-4C58-9A10-5E8F7D2B4C63]\nlimit = 3\n"
					 "[service corosync]\nreserve = 0.5\n");
	const struct tags gold = { .text = "a\0Gold-2" }, other = { .text = "no-gold" };

	assert_false(SETTINGS("a", "/qemu.slice/99.scope").are_set);
	assert_true(SETTINGS("a", "/qemu.slice/100.scope").are_set);
	assert_true(SETTINGS("a", "/qemu.slice/199.scope").are_set);
	assert_false(SETTINGS("a", "/qemu.slice/200.scope").are_set);
	assert_true(SETTINGS("a", "", .tags = &gold).are_set);
	assert_false(SETTINGS("gold", "", .tags = &other).are_set);
	assert_true(SETTINGS("a", "", "6f1c2a9e-3b7d-4c58-9a10-5e8f7d2b4c63").are_set);
	assert_false(SETTINGS("a", "", "6f1c2a9e-3b7d-4c58-9a10-5e8f7d2b4c64").are_set);
	assert_false(SETTINGS("corosync", "/system.slice/corosync.service").are_set);
	assert_int_equal(config_service_reserve(&config, "corosync.service"), RESERVE_CPU / 2);
	assert_int_equal(config_service_reserve(&config, "corosync-qnetd.service"), 0);
}

static void bad_amounts_and_headings_get_their_line_and_cause(void **state)
{
	assert_refused("[vm a]\nlimit = 0", 2, "would stop the VM");
	assert_refused("[vm a]\nlimit = 200%", 2, "to 100% of the VM's vCPUs");
	assert_refused("[vm a]\nlimit = 1e3", 2, "not a number of CPUs");
	assert_refused("[vm a]\nbaseline = 0.001", 2, "from 0.01");
	assert_refused("[vm a]\nbaseline = 500m", 2, "not a number of CPUs");
	assert_refused("[vm a]\ncredit = 10", 2, "needs a unit");
	assert_refused("[vm a]\ncredit = 5ms", 2, "from 1s");
	assert_refused("[vm a]\ncredit = -1h", 2, "not a duration");
	assert_refused("[vm a]\nwhen_spent = limt", 2, "did you mean 'limit'?");
	assert_refused("[service a]\nreserve = 50%", 2, "has no vCPUs");
	assert_refused("[service a]\nlimit = 1", 2, "only 'reserve'");
	assert_refused("\n[service system.slice/a]", 2, "the last part");
	assert_refused("[vmid 199-100]", 1, "rising range");
	assert_refused("[vmid 100-]", 1, "rising range");
	assert_refused("[vmid 100,101]", 1, "one number");
	assert_refused("[uuid 6f1c*]", 1, "one UUID");
	assert_refused("[tag]", 1, "needs a tag");
}

static void included_files_apply_in_their_place_and_by_name(void **state)
{
	AUTO(config_free) struct config config = { 0 };

	fixture_write("version = 1\n[vm *]\nlimit = 2\nreserve = 2\n", "d/20.conf");
	fixture_write("version = 1\n[vm *]\nlimit = 1\nbaseline = 1\n", "d/10.conf");
	fixture_write("nonsense", "d/30.conf~");
	config = read_text("version = 1\ninclude = d/*.conf\ninclude = d/*.none\nshare_by = vm\n"
			   "[vm a]\nreserve = 3\n");
	assert_float_equal(SETTINGS("a", "").baseline.number, 1, 0);
	assert_float_equal(SETTINGS("a", "").limit.number, 2, 0);
	assert_float_equal(SETTINGS("a", "").reserve.number, 3, 0);
}

static void mistakes_in_included_files_name_those_files(void **state)
{
	struct config_errors errors;
	struct config config;
	char text[512];

	assert_refused("\ninclude = missing", 2, "missing: No such file");
	assert_refused("\ninclude = missing/*.conf", 2, "missing/*.conf: No such file");
	fixture_write("\n\ninclude = conf", "inner");
	assert_refused("include = inner", 3, "cannot include another");
	fixture_write("\nshare_by = vm", "inner");
	assert_refused("share_by = vm\ninclude = inner", 2, "already set in another file");
	assert_int_equal(config_read(fixture_path("conf"), &config, &errors), -EINVAL);
	assert_contains(config_describe_error(text, sizeof(text), "conf", errors.items),
			"/inner:2: ");
}

static void unfit_files_are_refused_at_once(void **state)
{
	assert_file_refused("missing", 0, "No such file");
	assert_int_equal(mkfifo(fixture_path("fifo"), 0600), 0);
	assert_file_refused("fifo", 0, "not a regular file");
	fixture_write_bytes("\xff\xfev\0", 4, "conf");
	assert_file_refused("conf", 0, "UTF-16");
	fixture_write_bytes("#\0listen", 8, "conf");
	assert_file_refused("conf", 0, "NUL");
	assert_int_equal(truncate(fixture_path("conf"), 1L << 33), 0);
	assert_file_refused("conf", 0, "larger than 1 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(every_spelling_means_the_same),
		fixture_test(later_sections_override_key_by_key),
		fixture_test(sections_pick_by_what_a_tenant_cannot_choose),
		fixture_test(mistakes_get_their_line_and_cause),
		fixture_test(amounts_are_cpus_or_a_part_of_the_vcpus),
		fixture_test(sections_pick_by_range_tag_uuid_and_service),
		fixture_test(bad_amounts_and_headings_get_their_line_and_cause),
		fixture_test(included_files_apply_in_their_place_and_by_name),
		fixture_test(mistakes_in_included_files_name_those_files),
		fixture_test(unfit_files_are_refused_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
