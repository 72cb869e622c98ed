// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/cpus.h"
#include "fixture.h"
#include "report/daemon_json.h"
#include "report/json.h"
#include "report/table.h"
#include "sched/mechanism.h"

static struct sched_vcpu sched_vcpu = { .index = 1, .id = 4, .tid = 12, .boosts = 5, .spins = 6 };
static struct sched_quota quota = { .cgroup_id = 77,
				    .nr_throttled = 3,
				    .throttled_ns = 1ULL << 60 };
static struct sched_vm sched_vm = {
	.pid = 10,
	.counters = {
		.roles = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } },
		.spins = 10,
		.boosts = { 11, 12, 13, 14 },
		.misses = 15,
		.ipis = 16,
		.waits = { 17, [8] = 18 },
	},
	.terms = { .class = CLASS_LATENCY, .limit = 2 * RESERVE_CPU, .reserve = RESERVE_CPU / 4 },
	.asked_reserve = RESERVE_CPU / 4,
	.credit = { RESERVE_CPU / 2, 90.5, 600, false },
	.name = "web",
	.vcpus = &sched_vcpu,
	.nr_vcpus = 1,
};
static struct sched_service service = { "/ceph\033.service", RESERVE_CPU, RESERVE_CPU / 2 };
static struct snapshot_vcpu vcpus[] = { { .index = 1, .tid = 12, .sched = &sched_vcpu }, { 0 } };
static struct snapshot_vm vms[] = {
	{ .pid = 10,
	  .identity = { "web", "qemu", "104", .manager = MANAGER_PROXMOX },
	  .vcpus = &vcpus[0],
	  .nr_vcpus = 1,
	  .sched = &sched_vm },
	{ .pid = 20,
	  .identity = { .name = "\033[2J\xff", .vmm = "v\nmm" },
	  .vcpus = &vcpus[1],
	  .nr_vcpus = 1 },
};
static const struct snapshot busy = {
	.sched_ext = "enabled",
	.scheduler = "kvmsched",
	.has_daemon = true,
	.daemon = { 7, "1.0", "scx", "asked", MECHANISM_BIT(MECHANISM_IPI),
		    MECHANISM_BIT(MECHANISM_IO), SHARE_BY_VM, AWAITS_BOOT, 2, 3, 4, "stall", "bad",
		    8, 0xfedcba98, "/etc/k.conf", 5 },
	.sched = { &sched_vm,
		   1,
		   &quota,
		   1,
		   { { "spin", true, "", 19, false }, { "ipi", false, "absent", 0, false } },
		   2,
		   { [OVERFLOW_GROUPS] = true },
		   { 0 },
		   6,
		   true,
		   { 20, 21, 22, 23, { 24, 25, 26, 27 } },
		   &service,
		   1,
		   3 * RESERVE_CPU },
	.vms = vms,
	.nr_vms = 2,
};

/* The expected text has ' for ", to be readable. */
static void assert_json(char *json, const char *expected)
{
	for (char *quote = json; (quote = strchr(quote, '"'));)
		*quote = '\'';
	assert_string_equal(json, expected);
	free(json);
}

static char *print(void (*report)(const struct snapshot *, FILE *))
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	report(&busy, out);
	fclose(out);
	return text;
}

static void status_as_json(void **state)
{
	const struct snapshot other = { .sched_ext = "enabled", .scheduler = "lavd" };

	assert_json(report_status_json(&other),
		    "{'schema':1,'kernel':{'sched_ext':'enabled','scheduler':'lavd'},"
		    "'active':false,'daemon':null}");
	assert_json(report_status_json(&busy),
		    "{'schema':1,'kernel':{'sched_ext':'enabled','scheduler':'kvmsched'},"
		    "'active':true,'daemon':{'pid':7,'version':'1.0','backend':'scx',"
		    "'mechanisms':['ipi'],'backend_reason':'asked','share_by':'vm','lacks':['io'],'"
		    "affinity':null,"
		    "'awaits':'boot','ejections':2,'reloads':3,'step_downs':4,'reload_awaits':5,"
		    "'late_tasks':6,'last_exit':'stall',"
		    "'config_error':'bad','config_path':'/etc/k.conf','config_digest':4275878552,"
		    "'config_reads':8,"
		    "'reservations':[{'pid':10,'name':'web','reserve':0.25,'reserved':0.25}],"
		    "'services':[{'cgroup':'/ceph\\\\x1b.service','reserve':1.0,'reserved':0.5}],"
		    "'free_to_reserve':3.0,"
		    "'probes':[{'name':'spin','live':true,'why_not':null,'runs':19,'rests':false},"
		    "{'name':'ipi','live':false,'why_not':'absent','runs':0,'rests':false}],"
		    "'decisions':{'plans':20,'planner_ns':21,'misfits':22,'cut_ins':23,'moves':"
		    "{'same_core':24,'same_cache':25,'other_cache':26,'other_node':27}},"
		    "'past_limits':['groups'],"
		    "'quotas':[{'cgroup':null,'cgroup_id':77,'nr_throttled':3,"
		    "'throttled_ns':1152921504606846976}]}}");
}

static void vms_as_json(void **state)
{
	assert_json(report_vms_json(&busy),
		    "{'schema':1,'vms':[{'name':'web','pid':10,'vmm':'qemu','accel':'kvm',"
		    "'manager':'proxmox','id':'104','vmid':104,'uuid':null,'title':null,"
		    "'tags':[],'memory_bytes':0,'passthrough':false,"
		    "'vcpus':[{'index':1,'tid':12,'id':4,'spins':6,'boosts':5}],'threads':[],"
		    "'cgroup_version':2,'cgroups':[],'source':'scheduler','class':'latency',"
		    "'opted_out':false,'whole_cores':false,'reserve':0.25,'reserved':0.25,"
		    "'limit':2.0,'baseline':0.5,"
		    "'credit':{'balance_seconds':90.5,'full_seconds':600.0,'spent':false},"
		    "'numa':null,'counters':{'spins':10,'misses':15,'ipis':16,"
		    "'boosts':{'yield':11,'ipi':12,'interrupt':13,'kernel':14},"
		    "'waits':[17,0,0,0,0,0,0,0,18],"
		    "'roles':{'vcpu':{'run_ns':1,'wait_ns':2,'throttled_ns':3},"
		    "'vhost':{'run_ns':4,'wait_ns':5,'throttled_ns':6},"
		    "'vmm':{'run_ns':7,'wait_ns':8,'throttled_ns':9}}}},"
		    "{'name':'\\\\x1b[2J\\\\xff','pid':20,'vmm':'v\\\\x0amm','accel':'kvm',"
		    "'manager':null,'id':null,'vmid':null,'uuid':null,'title':null,"
		    "'tags':[],'memory_bytes':0,'passthrough':false,"
		    "'vcpus':[{'index':0,'tid':null}],'threads':[],"
		    "'cgroup_version':2,'cgroups':[],'source':'proc','class':null,"
		    "'opted_out':null,'whole_cores':null,'reserve':null,'reserved':null,"
		    "'limit':null,'baseline':null,'credit':null,"
		    "'numa':null,'counters':null}]}");
}

static void tables(void **state)
{
	AUTO_FREE char *status = print(report_status_table), *table = print(report_vms_table);

	assert_contains(status, "active:     yes\n");
	assert_contains(status, "ipi is unavailable: absent\n");
	assert_contains(status, "cgroup 77 throttled 3 times");
	assert_contains(table, "0.0s latency  0.25  2.00  0.50    90s  web [VMID 104]\n");
	assert_contains(table, "v\\x0amm");
	assert_contains(table, "-  \\x1b[2J\\xff\n");
}

static void counters_are_shown_where_there_is_room(void **state)
{
	struct snapshot_vm vm = busy.vms[0];
	struct sched_vm plain = { .counters = vm.sched->counters };
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	vm.sched = &plain;
	report_vms_table(&(struct snapshot){ .has_daemon = true, .vms = &vm, .nr_vms = 1 }, out);
	fclose(out);
	assert_contains(text, "0.0s      0.0s        10        50  web");
}

static void the_daemons_document_survives_the_trip(void **state)
{
	AUTO(snapshot_free) struct snapshot parsed = { 0 };
	AUTO_FREE char *sent = report_daemon_json(&busy), *again = NULL;

	assert_int_equal(report_parse_daemon_json(sent, strlen(sent), &parsed), 0);
	again = report_daemon_json(&parsed);
	assert_string_equal(again, sent);
	assert_memory_equal(&parsed.sched.vms[0].counters, &sched_vm.counters,
			    sizeof(sched_vm.counters));
}

static void a_spent_vm_keeps_its_baseline_on_the_trip(void **state)
{
	struct sched_vm spent = { .terms = { .class = CLASS_SPARE, .baseline = RESERVE_CPU },
				  .credit = { RESERVE_CPU, 0, 600, true } };
	const struct snapshot daemon = { .sched = { .vms = &spent, .nr_vms = 1 } };
	AUTO(snapshot_free) struct snapshot parsed = { 0 };
	AUTO_FREE char *sent = report_daemon_json(&daemon);

	assert_int_equal(report_parse_daemon_json(sent, strlen(sent), &parsed), 0);
	assert_memory_equal(&parsed.sched.vms[0].terms, &spent.terms, sizeof(spent.terms));
	assert_true(parsed.sched.vms[0].credit.is_spent);
}

static void the_affinity_backend_is_active_but_counts_nothing(void **state)
{
	struct sched_vm uncounted = { .pid = 10, .uncounted = true, .terms.opted_out = true };
	struct sched_narrowed narrowed = { 12, 10, cpus_parse("1"), cpus_parse("0-3") };
	const struct snapshot daemon = {
		.sched = { .vms = &uncounted,
			   .nr_vms = 1,
			   .affinity = { true, &narrowed, 1, 5, 2 } },
	};
	AUTO(snapshot_free) struct snapshot parsed = { 0 };
	AUTO_FREE char *sent = report_daemon_json(&daemon), *status = NULL;

	assert_int_equal(report_parse_daemon_json(sent, strlen(sent), &parsed), 0);
	assert_true(snapshot_is_active(&parsed) && !snapshot_runs_scx(&parsed));
	assert_true(parsed.sched.vms[0].uncounted && parsed.sched.vms[0].terms.opted_out);
	status = report_status_json(&parsed);
	assert_contains(status,
			"\"affinity\":{\"changes\":5,\"undone\":2,\"narrowed\":[{\"pid\":10,"
			"\"tid\":12,\"cpus\":\"1\",\"own_cpus\":\"0-3\"}]}");
}

static void a_damaged_document_is_refused(void **state)
{
	AUTO_FREE char *sent = report_daemon_json(&busy);
	struct snapshot parsed = { 0 };

	assert_int_equal(report_parse_daemon_json(sent, strlen(sent) - 1, &parsed), -EBADMSG);
	assert_int_equal(report_parse_daemon_json("", 0, &parsed), -EBADMSG);
	*strstr(sent, "wait_ns") = 'X';
	assert_int_equal(report_parse_daemon_json(sent, strlen(sent), &parsed), -EBADMSG);
	*strchr(sent, '1') = '2';
	assert_int_equal(report_parse_daemon_json(sent, strlen(sent), &parsed), -EPROTONOSUPPORT);
	assert_false(parsed.has_daemon);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(status_as_json),
		cmocka_unit_test(vms_as_json),
		cmocka_unit_test(tables),
		cmocka_unit_test(counters_are_shown_where_there_is_room),
		cmocka_unit_test(the_daemons_document_survives_the_trip),
		cmocka_unit_test(a_spent_vm_keeps_its_baseline_on_the_trip),
		cmocka_unit_test(the_affinity_backend_is_active_but_counts_nothing),
		cmocka_unit_test(a_damaged_document_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
