// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"
#include "fixture.h"

static void assert_escapes(const char *text, size_t size, const char *expected)
{
	char buffer[size];

	assert_string_equal(text_escape(buffer, size, text), expected);
}

static void printable_text_is_kept(void **state)
{
	assert_escapes("web-1 \\ é 仮想 🐧", 64, "web-1 \\ é 仮想 🐧");
}

static void controls_are_escaped(void **state)
{
	assert_escapes("a\033[2J\n\177", 64, "a\\x1b[2J\\x0a\\x7f");
	assert_escapes("\xc2\x9b", 64, "\\xc2\\x9b");
	assert_escapes("\xe2\x80\x8f", 64, "\\xe2\\x80\\x8f");
}

static void invalid_utf8_is_escaped(void **state)
{
	assert_escapes("\xff\x80", 64, "\\xff\\x80");
	assert_escapes("cut\xe4\xbb", 64, "cut\\xe4\\xbb");
	assert_escapes("\xc0\xaf", 64, "\\xc0\\xaf");
	assert_escapes("\xed\xa0\x80", 64, "\\xed\\xa0\\x80");
	assert_escapes("\xf4\x90\x80\x80", 64, "\\xf4\\x90\\x80\\x80");
}

static void a_short_buffer_holds_whole_characters(void **state)
{
	assert_escapes("a仮想", 6, "a仮");
	assert_escapes("a\n", 5, "a");
	assert_escapes("a", 1, "");
}

static void numbers_match_exactly(void **state)
{
	unsigned int number = 0;

	assert_true(text_match_number("CPU 12/KVM", "CPU ", "/KVM", &number));
	assert_false(text_match_number("CPU /KVM", "CPU ", "/KVM", &number));
	assert_false(text_match_number("CPU 3/TCG", "CPU ", "/KVM", &number));
	assert_false(text_match_number("-1", "", "", &number));
	assert_false(text_match_number("4294967297", "", "", &number));
	assert_int_equal(number, 12);
}

static void a_log_call_is_one_line(void **state)
{
	log_warning("VM %s", "a\nkvmsched: b");
	assert_string_equal(fixture_take_log(), "kvmsched: warning: VM a\\x0akvmsched: b\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(printable_text_is_kept),
		cmocka_unit_test(controls_are_escaped),
		cmocka_unit_test(invalid_utf8_is_escaped),
		cmocka_unit_test(a_short_buffer_holds_whole_characters),
		cmocka_unit_test(numbers_match_exactly),
		fixture_test(a_log_call_is_one_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
