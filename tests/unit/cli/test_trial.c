// SPDX-License-Identifier: GPL-2.0-only
/* A trial's timetable, probe and warnings. test_trial_verdict.c has its verdicts. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/probe.h"
#include "cli/timetable.h"
#include "fixture.h"
#include "host/governors.h"
#include "report/trial.h"

static struct series *series_of(struct trial *trial, pid_t pid, enum trial_figure id)
{
	const struct snapshot_vm vm = { .pid = pid, .identity.name = "\033[2Jweb" };

	return &trial_vm(trial, &vm)->series[id];
}

static void critical_values_match_the_tables(void **state)
{
	assert_float_equal(interval_critical_t(1, 0.05), 12.706, 0.001);
	assert_float_equal(interval_critical_t(2, 0.05), 4.303, 0.001);
	assert_float_equal(interval_critical_t(5, 0.01), 4.032, 0.001);
	assert_float_equal(interval_critical_t(30, 0.001), 3.646, 0.001);
	assert_float_equal(interval_of_mean((double[]){ 1, 2, 3 }, 3, 0.05).high, 4.484, 0.001);
}

static void a_trial_keeps_to_its_duration_however_slow_loading_is(void **state)
{
	for (int64_t overhead_ms = 0; overhead_ms < 30000; overhead_ms += 700) {
		struct timetable timetable = { .end_ms = 48000 };
		unsigned int left = timetable_pairs(48000), period_ms;
		int64_t now_ms = 0;

		for (; left && (period_ms = timetable_period_ms(&timetable, left, now_ms));
		     left--) {
			now_ms += NR_SIDES * (int64_t)period_ms + overhead_ms;
			timetable_note(&timetable, timetable_pairs(48000) - left, overhead_ms);
		}
		assert_true(now_ms <= 48000);
		assert_true(overhead_ms > 5000 || (!left && now_ms > 47000));
	}
}

static void one_slow_pair_leaves_the_other_periods_alike(void **state)
{
	struct timetable timetable = { .end_ms = 300000 };
	int64_t now_ms = 0;

	for (unsigned int pair = 0; pair < 15; pair++) {
		const int64_t period_ms = timetable_period_ms(&timetable, 15 - pair, now_ms);
		const int64_t overhead_ms = pair == 1 ? 20000 : 400;

		assert_in_range(period_ms, 7000, 13000);
		now_ms += NR_SIDES * period_ms + overhead_ms;
		timetable_note(&timetable, pair, overhead_ms);
	}
	assert_in_range(now_ms, 290000, 300000);
}

static void a_probe_cannot_fill_memory(void **state)
{
	struct probe_reading reading;
	struct child probe;

	assert_int_equal(probe_start(&probe, "yes 1 2>/dev/null; true"), 0);
	while (!child_has_ended(&probe))
		usleep(1000);
	assert_int_equal(probe_finish(&probe, &reading), -EINVAL);
	assert_contains(fixture_take_log(), "too much output");
}

static void reports_say_what_is_missing_and_what_may_bias(void **state)
{
	AUTO(trial_free) struct trial trial = { .backend = "scx", .nr_pairs = 6, .nr_planned = 6 };
	AUTO_FREE char *json = NULL;
	const char *text;

	fixture_write("0-2\n", "sys/devices/system/cpu/online");
	for (int cpu = 0; cpu < 3; cpu++)
		fixture_write(cpu ? "schedutil\n" : "performance\n",
			      "sys/devices/system/cpu/cpu%d/cpufreq/scaling_governor", cpu);
	trial.governors = governors_read(fixture_root());
	for (unsigned int pair = 0; pair < 6; pair++) {
		for (int side = 0; side < NR_SIDES; side++) {
			series_put(series_of(&trial, 1, TRIAL_WAIT), side, pair,
				   figure_of(side ? 0.25 : 0.5));
			series_put(series_of(&trial, 1, TRIAL_SERVED), side, pair,
				   figure_of(side ? 0.75 : 0.5));
		}
	}
	series_put(series_of(&trial, 2, TRIAL_WAIT), 0, 0, figure_unavailable("no threads"));
	series_put(series_of(&trial, 1, TRIAL_SPINS), 0, 0, figure_unavailable("no tracefs"));
	trial_judge(&trial);

	report_trial_text(&trial, stderr);
	text = fixture_take_log();
	assert_contains(text, "governor: performance schedutil.\n");
	assert_contains(text, "\n\\x1b[2Jweb       1   50.0 ->  25.0 ");
	assert_contains(text, "2  unknown: no threads\n");
	assert_contains(text, "Gained:    \\x1b[2Jweb (+50%)\nUnknown:   \\x1b[2Jweb\n");
	assert_contains(text, "Warning: the schedutil governor");
	json = report_trial_json(&trial);
	assert_contains(json, "\"change\":{\"mean\":-0.25,");
	assert_contains(json, "\"change\":null,");
	assert_contains(json, "\"unavailable\":\"no tracefs\"");

	trial.has_systemd = true;
	report_trial_text(&trial, stderr);
	assert_contains(fixture_take_log(), "Next:      systemctl start kvmsched\n");
	trial.run_options = strdup(" --vm 'canary-*'");
	report_trial_text(&trial, stderr);
	assert_contains(fixture_take_log(), "Next:      kvmsched run --vm 'canary-*'\n");
	trial.has_failed = true;
	report_trial_text(&trial, stderr);
	assert_contains(fixture_take_log(), "keep the default scheduler");

	trial.governors = (struct governors){ "performance" };
	assert_null(trial_bias(&trial));
}

static void assert_reads(const char *output, double value, const char *unit)
{
	AUTO_FREE char *copy = strdup(output);
	struct probe_reading reading;

	assert_int_equal(probe_parse(copy, &reading), unit ? 0 : -EINVAL);
	if (!unit) {
		assert_contains(fixture_take_log(), "must be one number");
		return;
	}
	assert_float_equal(reading.value, value, 1e-6);
	assert_string_equal(reading.unit, unit);
}

static void a_probes_figure_is_never_guessed_at(void **state)
{
	assert_reads("0.012", 0.012, "");
	assert_reads("3 of 7\r\n  1.5e2 req/s \r\n\r\n", 150, "req/s");
	assert_reads("-4ms\n", -4, "ms");
	assert_reads("", 0, NULL);
	assert_reads("1,5\n", 0, NULL);
	assert_reads("1 200\n", 0, NULL);
	assert_reads("0m1.5s\n", 0, NULL);
	assert_reads("nan\n", 0, NULL);
	assert_reads("12\ndone\n", 0, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(critical_values_match_the_tables),
		cmocka_unit_test(a_trial_keeps_to_its_duration_however_slow_loading_is),
		cmocka_unit_test(one_slow_pair_leaves_the_other_periods_alike),
		fixture_test(a_probe_cannot_fill_memory),
		fixture_test(reports_say_what_is_missing_and_what_may_bias),
		fixture_test(a_probes_figure_is_never_guessed_at),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
