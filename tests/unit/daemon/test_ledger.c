// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <stdio.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "daemon/ledger.h"
#include "fixture.h"

#define FIRST_FORMAT "{\"version\": 1, \"entries\": {\"web\": 12.5, \"db\": 3}}"

static struct ledger open_ledger(void)
{
	struct ledger ledger = { 0 };

	ledger_open(&ledger, fixture_root(), "ledger");
	return ledger;
}

static void numbers_outlast_it_under_any_name(void **state)
{
	static const char *const names[] = { "web",
					     "Web",
					     "",
					     "version",
					     "a\"},\n",
					     "../up",
					     "\xff\xfe",
					     "\xff",
					     "\xed\xa0\x80",
					     "\u202e",
					     "\\u0000",
					     "\xc0\x80",
					     "\xf4\x90\x80\x80" };
	AUTO(ledger_close) struct ledger ledger = open_ledger();

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ledger_set(&ledger, names[i], i + 0.25);
	ledger_close(&ledger);
	ledger = open_ledger();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_float_equal(ledger_get(&ledger, names[i]), i + 0.25, 0);
	assert_float_equal(ledger_get(&ledger, "other"), 0, 0);
	assert_string_equal(fixture_take_log(), "");
}

static void the_first_format_keeps_its_meaning(void **state)
{
	AUTO(ledger_close) struct ledger ledger = { 0 };

	fixture_write(FIRST_FORMAT, "ledger");
	ledger = open_ledger();
	assert_float_equal(ledger_get(&ledger, "web"), 12.5, 0);
	assert_float_equal(ledger_get(&ledger, "db"), 3, 0);
}

static void assert_kept_aside(const char *text, const char *cause)
{
	AUTO_FREE char *kept = NULL;
	struct ledger ledger;

	fixture_write(text, "ledger");
	ledger = open_ledger();
	assert_contains(fixture_take_log(), cause);
	assert_float_equal(ledger_get(&ledger, "web"), 0, 0);
	ledger_set(&ledger, "web", 1);
	ledger_close(&ledger);
	assert_int_equal(file_read(AT_FDCWD, fixture_path("ledger.unread"), &kept, NULL), 0);
	assert_string_equal(kept, text);
}

static void a_file_of_a_later_version_is_not_lost(void **state)
{
	assert_kept_aside("{\"version\": 2, \"entries\": {\"web\": 5}}", "another version");
}

static void a_truncated_file_gives_nothing(void **state)
{
	for (char text[] = FIRST_FORMAT, *end = text + sizeof(text) - 1; end > text;) {
		*--end = '\0';
		assert_kept_aside(text, "is damaged");
	}
}

static void a_full_ledger_drops_the_stalest_entry(void **state)
{
	AUTO(ledger_close) struct ledger ledger = open_ledger();
	char name[16];

	for (int i = 0; i <= LEDGER_MAX_ENTRIES; i++) {
		snprintf(name, sizeof(name), "%d", i);
		ledger_set(&ledger, name, 1);
		ledger_set(&ledger, "0", i + 1);
	}
	assert_float_equal(ledger_get(&ledger, "0"), LEDGER_MAX_ENTRIES + 1, 0);
	assert_float_equal(ledger_get(&ledger, "1"), 0, 0);
	assert_float_equal(ledger_get(&ledger, "2"), 1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(numbers_outlast_it_under_any_name),
		fixture_test(the_first_format_keeps_its_meaning),
		fixture_test(a_file_of_a_later_version_is_not_lost),
		fixture_test(a_truncated_file_gives_nothing),
		fixture_test(a_full_ledger_drops_the_stalest_entry),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
