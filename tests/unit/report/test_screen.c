// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>

#include "fixture_vm.h"
#include "report/screen.h"

static char text[8192];
static size_t nr_lines;

static void collect(void *context, enum style style, const char *line)
{
	assert_in_range(strlen(line), 0, 80);
	snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s\n", line,
		 style == STYLE_SELECTED ? "<" : "");
	nr_lines++;
}

/* Presses the keys, with E for End, and returns the screen of 80 by 24 that results. */
static const char *after(const struct snapshot *host, struct view *view, const char *keys)
{
	const struct screen screen = { 80, 24, collect, NULL };

	for (;; keys++) {
		AUTO(view_rows_free) struct rows rows = { 0 };

		assert_int_equal(view_rows(view, host, &rows), 0);
		text[nr_lines = 0] = '\0';
		screen_draw(&screen, host, view, &rows);
		assert_int_equal(nr_lines, 24);
		if (!*keys)
			return text;
		assert_true(view_press(view, &rows, *keys == 'E' ? VIEW_END : *keys));
	}
}

static void keys_sort_filter_and_open(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };
	struct view view = VIEW_INITIAL;

	fixture_vm(10, "kvm|-name|\033[2J", 1, NULL);
	fixture_vm(20, "kvm|-name|Web", 2, "/web");
	fixture_quota("/web", "50000 100000\n", 0);
	fixture_survey(&host);
	VCPU(10, 0, .run_s = 900, .runnable = true, .cpu = 1);
	VCPU(20, 1, .run_s = 100, .delay_s = 600, .runnable = true, .cpu = 1, .cgroup = "/web");
	fixture_survey(&host);

	assert_contains(after(&host, &view, ""),
			"b      20    2 5.0   30    60    0  n/a     0  n/a   n/a   0    0 Web<\n");
	assert_contains(text, "CPU  0:.      1:ab     2:.");
	assert_contains(text, "POLL unavailable: KVM's counters need root");
	assert_contains(after(&host, &view, "<<"), " \\x1b[2J<\n");
	assert_contains(after(&host, &view, "r"), " Web<\n");
	assert_null(strstr(after(&host, &view, "/we\n"), "x1b"));
	assert_contains(after(&host, &view, "\n"), "22 vcpu 1     1  10   60");
	assert_contains(text, "quota 50000 us of 100000 in /web");
	assert_contains(after(&host, &view, "?"), "steal time");
	assert_contains(after(&host, &view, "?\033\033"), "x1b");
	assert_contains(after(&host, &view, "/none\n\nj"), "No VM matches");
}

static void a_large_host_fits_too(void **state)
{
	AUTO(snapshot_free) struct snapshot host = { 0 };
	struct view view = VIEW_INITIAL;

	for (int pid = 100; pid <= 6000; pid += 100)
		fixture_vm(pid, "kvm", pid == 6000 ? 40 : 1, NULL);
	fixture_write("0-511\n", "sys/devices/system/cpu/online");
	VCPU(100, 0, .runnable = true, .cpu = 73);
	fixture_survey(&host);

	assert_contains(after(&host, &view, ""), "CPU   64 ........ .a...... ");
	assert_contains(text, "a larger window");
	assert_contains(after(&host, &view, "E"), "*    6000   40");
	assert_contains(after(&host, &view, "\nE"), "vcpu 39");

	fixture_remove("proc/6000");
	fixture_survey(&host);
	assert_contains(after(&host, &view, ""), "a     100");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(keys_sort_filter_and_open),
		fixture_test(a_large_host_fits_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
