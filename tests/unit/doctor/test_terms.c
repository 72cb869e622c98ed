// SPDX-License-Identifier: GPL-2.0-only
/* Spare and limited VMs, as doctor, capacity and top see them. */
#include <string.h>

#include "base/array.h"
#include "history/archive.h"
#include "patient.h"
#include "report/screen.h"
#include "stats/capacity.h"
#include "stats/demand.h"

#define SPARE ((struct terms){ .class = CLASS_SPARE })

/* A daemon that knows the VM with pid 20, of whose steal time so many thousandths were held. */
static struct snapshot daemon_with(struct sched_vm vm, uint64_t held, uint64_t waited)
{
	struct snapshot next = { .has_daemon = true };

	vm.pid = 20;
	vm.vcpus = calloc(1, sizeof(*vm.vcpus));
	vm.vcpus[0].tid = 21;
	vm.nr_vcpus = 1;
	vm.counters.roles[ROLE_VCPU] = (struct role_times){ 0, waited, held };
	assert_int_equal(ARRAY_APPEND(next.sched.vms, next.sched.nr_vms, vm), 0);
	return next;
}

/* Two busy VMs on CPU 1. web gets so many thousandths of it, and ci the rest. */
static void share_a_cpu(struct sched_vm ci, int web_gets, int held)
{
	busy_vm(10, "kvm|-name|web", 1, "/web", "1", 0);
	busy_vm(20, "kvm|-name|ci", 1, "/ci", "1", 0);
	fixture_survey_with(&host, daemon_with(ci, 0, 0));
	busy_vm(10, "kvm|-name|web", 1, "/web", "1", web_gets);
	busy_vm(20, "kvm|-name|ci", 1, "/ci", "1", 1000 - web_gets);
	fixture_survey_with(&host, daemon_with(ci, held, web_gets - held));
	assert_int_equal(diagnosis_make(&diagnosis, &host), 0);
}

static void a_spare_vm_may_wait_now_and_in_the_history(void **state)
{
	AUTO(snapshot_free) struct snapshot past = { 0 };
	struct archive archive;

	share_a_cpu((struct sched_vm){ .terms = SPARE }, 980, 0);
	assert_figure(host.vms[1].figures[FIGURE_WAIT], 0.98);
	assert_false(diagnosis_has_faults(&diagnosis));
	assert_null(finding_of(20, FINDING_CONTENDED));

	diagnosis_free(&diagnosis);
	assert_int_equal(archive_pack(&host, &archive), 0);
	assert_int_equal(archive_unpack(&archive, &past), 0);
	free(archive.bytes);
	assert_int_equal(diagnosis_make(&diagnosis, &past), 0);
	assert_false(diagnosis_has_faults(&diagnosis));
	assert_null(finding_of(20, FINDING_CONTENDED));
}

static void the_affinity_backend_makes_no_vm_spare(void **state)
{
	share_a_cpu((struct sched_vm){ .terms = SPARE, .uncounted = true }, 500, 0);
	assert_non_null(finding_of(20, FINDING_CONTENDED));
	assert_string_equal(finding_of(10, FINDING_CONTENDED)->culprit.name, "ci");
}

static void a_spare_vm_is_no_culprit_and_fills_no_cpu(void **state)
{
	AUTO(capacity_free) struct capacity capacity = { 0 };

	share_a_cpu((struct sched_vm){ .terms = SPARE }, 500, 0);
	assert_int_equal(diagnosis.nr_findings, 1);
	assert_string_equal(finding_of(10, FINDING_CONTENDED)->culprit.kind, "setting");
	assert_false(diagnosis.findings->is_for_want_of_cpus);
	assert_int_equal(capacity_measure(&host, &capacity), 0);
	assert_float_equal(capacity.host.demand, 1, 0.02);
	assert_int_equal(capacity.nr_bottlenecks, 0);
}

static void a_spent_vm_wants_its_baseline_and_is_not_moved(void **state)
{
	AUTO(capacity_free) struct capacity capacity = { 0 };

	share_a_cpu(
		(struct sched_vm){ .terms = { .class = CLASS_SPARE, .baseline = RESERVE_CPU / 2 } },
		500, 0);
	host.vms[0].memory_bytes = 1 << 30; /* which would make ci the cheaper one to move */
	assert_float_equal(demand_of(&host.vms[1]), 0.5, 0.01);
	assert_int_equal(capacity_measure(&host, &capacity), 0);
	assert_int_equal(capacity_choose_moves(&host, &capacity), 0);
	assert_int_equal(capacity.nr_moves, 1);
	assert_int_equal(capacity.moves[0]->pid, 10);
}

static void time_under_a_limit_is_held_and_meant(void **state)
{
	share_a_cpu((struct sched_vm){ .terms.limit = RESERVE_CPU / 4 }, 750, 750);
	assert_figure(host.vms[1].figures[FIGURE_HELD], 0.75);
	assert_figure(host.vms[1].figures[FIGURE_WAIT], 0);
	assert_float_equal(demand_of(&host.vms[1]), 0.25, 0.01);
	assert_null(finding_of(20, FINDING_CONTENDED));
	assert_true(finding_of(20, FINDING_THROTTLED)->is_meant);
	assert_contains(finding_of(20, FINDING_THROTTLED)->evidence, "its limit of 0.25 CPUs");
}

static void a_spent_credit_is_named_as_the_cause(void **state)
{
	share_a_cpu((struct sched_vm){ .terms.limit = RESERVE_CPU / 4,
				       .credit = { RESERVE_CPU / 4, 0, 60, true } },
		    750, 750);
	assert_string_equal(finding_of(20, FINDING_THROTTLED)->culprit.name, "baseline");
}

static void check_row(void *context, enum style style, const char *line)
{
	unsigned int *nr_rows = context;

	if (strstr(line, " -      web"))
		assert_int_equal((*nr_rows)++, 0);
	if (strstr(line, " spare  ci")) {
		assert_int_equal((*nr_rows)++, 1);
		assert_int_equal(style, STYLE_PLAIN);
	}
}

static void top_puts_a_spare_vm_last_and_does_not_flag_it(void **state)
{
	AUTO(view_rows_free) struct rows rows = { 0 };
	struct view view = VIEW_INITIAL;
	unsigned int nr_rows = 0;

	share_a_cpu((struct sched_vm){ .terms = SPARE }, 980, 0);
	assert_int_equal(view_rows(&view, &host, &rows), 0);
	screen_draw(&(struct screen){ 80, 24, check_row, &nr_rows }, &host, &view, &rows);
	assert_int_equal(nr_rows, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		doctor_test(a_spare_vm_may_wait_now_and_in_the_history),
		doctor_test(the_affinity_backend_makes_no_vm_spare),
		doctor_test(a_spare_vm_is_no_culprit_and_fills_no_cpu),
		doctor_test(a_spent_vm_wants_its_baseline_and_is_not_moved),
		doctor_test(time_under_a_limit_is_held_and_meant),
		doctor_test(a_spent_credit_is_named_as_the_cause),
		doctor_test(top_puts_a_spare_vm_last_and_does_not_flag_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
