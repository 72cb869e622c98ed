// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdlib.h>

#include "base/when.h"
#include "fixture.h"

/* A Sunday, at 10:30 in a zone whose summer time began that night. */
#define NOW 1774773000

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
/* The same time of day, after the night in which summer time ended. */
#define AUTUMN 1792920600

static void set_zone(const char *zone)
{
	setenv("TZ", zone, 1);
	tzset();
}

static void assert_span_at(time_t now, const char *text, const char *from, const char *to)
{
	struct when_span span;

	if (when_parse(text, now, &span))
		fail_msg("'%s' is refused", text);
	assert_string_equal(when_format(span.from).text, from);
	assert_string_equal(when_format(span.to).text, to);
}

static void assert_span(const char *text, const char *from, const char *to)
{
	set_zone(BERLIN);
	assert_span_at(NOW, text, from, to);
}

static void assert_means(const char *text, const char *moment)
{
	assert_span(text, moment, moment);
}

static int error_of(const char *text)
{
	set_zone(BERLIN);
	return when_parse(text, NOW, &(struct when_span){ 0 });
}

static void a_time_is_the_last_such(void **state)
{
	assert_means("now", "2026-03-29 10:30:00");
	assert_means("03:00", "2026-03-29 03:00:00");
	assert_means(" 3AM\n", "2026-03-29 03:00:00");
	assert_means("23:15:07", "2026-03-28 23:15:07");
	assert_means("Yesterday at 1:30 pm", "2026-03-28 13:30:00");
	assert_means("friday 9:00", "2026-03-27 09:00:00");
	assert_means("Sun 11:00", "2026-03-22 11:00:00");
	assert_means("Dec 24 18:00", "2025-12-24 18:00:00");
}

static void dates_may_have_a_zone(void **state)
{
	assert_means("2026-03-14", "2026-03-14 00:00:00");
	assert_means("14.3.2026 15:09", "2026-03-14 15:09:00");
	assert_means("2026-03-14T15:09:26.535Z", "2026-03-14 16:09:26");
	assert_means("2026-03-14 15:09 -0500", "2026-03-14 21:09:00");
	assert_means("@1774773000", "2026-03-29 10:30:00");
}

static void times_are_taken_as_other_programs_print_them(void **state)
{
	static const char *const texts[] = {
		"Sun Jan  4 15:00:00 CET 2026",
		"Sun Jan  4 14:00:00 UTC 2026",
		"Sun Jan  4 03:00:00 PM CET 2026",
		"Sun 04 Jan 2026 09:00:00 AM EST",
		"Sun  4 Jan 14:00:00 GMT 2026",
		"Sun Jan  4 11:00:00 -03 2026",
		"Sun, 04 Jan 2026 15:00:00 +0100",
		"2026-01-04T10:00:00-04:00",
		"2026-01-04T10:00-04:00",
		"2026-01-04T14+00:00",
		"2026-01-04 10:00:00-04:00",
		"2026-01-04T19:30:00,123456789+05:30",
		"@1767535200.25",
		"Sun 2026-01-04 14:00:00 UTC",
		"Sun 2026-01-04 15:00:00 CET; 2 months ago",
		"Sun 2026-01-04 18:00:00 +04",
		"Jan 04 15:00:00",
		"Jan 04 15:00:00.123456",
		"2026-01-04T15:00:00+0100",
		"2026-01-04T14:00:00.123Z",
		"2026-01-04T09:00:00.123456789-05:00",
		"2026-01-04 14:00:00.123 +0000 UTC",
		"2026-01-04 08:00:00 -0600 CST",
		"2026-01-04 18:00:00.123456789 +0400 +04 m=+12.000000001",
		"Jan 4 3 pm",
		"January 4, 2026 15:00",
	};

	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_means(texts[i], "2026-01-04 15:00:00");
	assert_means("23:30 UTC", "2026-03-29 00:30:00");
	set_zone("CST-8");
	assert_span_at(NOW, "Sun Jan  4 03:00:00 CST 2026", "2026-01-04 03:00:00",
		       "2026-01-04 03:00:00");
}

static void two_times_are_a_span(void **state)
{
	assert_span("05:00-07:00", "2026-03-29 05:00:00", "2026-03-29 07:00:00");
	assert_span("23:00-01:00", "2026-03-28 23:00:00", "2026-03-29 01:00:00");
	assert_span("10:00 - 12:00", "2026-03-29 10:00:00", "2026-03-29 12:00:00");
	assert_span("05:00:10-05:00:40", "2026-03-29 05:00:10", "2026-03-29 05:00:40");
	assert_span("friday 2am-4am", "2026-03-27 02:00:00", "2026-03-27 04:00:00");
	assert_span("2026-01-04 02:00-04:00", "2026-01-04 02:00:00", "2026-01-04 04:00:00");
	assert_span("Jan 04 02:00:00-04:00", "2026-01-04 02:00:00", "2026-01-04 04:00:00");
	assert_span("22:00-24:00", "2026-03-28 22:00:00", "2026-03-29 00:00:00");
	assert_span("2026-01-04 00:00 to 24:00", "2026-01-04 00:00:00", "2026-01-05 00:00:00");
	assert_span("2026-01-04 14:00:00-16:00", "2026-01-04 14:00:00", "2026-01-04 16:00:00");
	assert_span("2026-01-04T03:00-03:20", "2026-01-04 03:00:00", "2026-01-04 03:20:00");
	assert_span("05:00-07:00 UTC", "2026-03-29 07:00:00", "2026-03-29 09:00:00");
	assert_span("2h ago to now", "2026-03-29 08:30:00", "2026-03-29 10:30:00");
	assert_span("2026-01-04..2026-01-06", "2026-01-04 00:00:00", "2026-01-06 00:00:00");
}

static void summer_time_skips_an_hour_and_repeats_one(void **state)
{
	assert_span("02:00-04:00", "2026-03-29 03:00:00", "2026-03-29 04:00:00");
	assert_span_at(AUTUMN, "02:10-02:50", "2026-10-25 02:10:00 CEST",
		       "2026-10-25 02:50:00 CET");
	assert_span_at(AUTUMN, "02:30", "2026-10-25 02:30:00 CET", "2026-10-25 02:30:00 CET");
	assert_span_at(AUTUMN, "2026-10-25 02:30:00 CEST", "2026-10-25 02:30:00 CEST",
		       "2026-10-25 02:30:00 CEST");
}

static void a_span_is_real_time(void **state)
{
	assert_means("2h ago", "2026-03-29 08:30:00");
	assert_means("1 hour 30 minutes ago", "2026-03-29 09:00:00");
	assert_means("-90s", "2026-03-29 10:28:30");
	assert_means("1d ago", "2026-03-28 09:30:00");
}

static void nothing_is_guessed_at(void **state)
{
	static const char *const texts[] = { "",	   "3",	       "ago",	  "25:00",
					     "2026-02-30", "3/4/2026", "2h later" };

	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_int_equal(error_of(texts[i]), -EINVAL);
	assert_int_equal(error_of("Sun Jan  4 03:00:00 CST 2026"), -ENOENT);
	assert_int_equal(error_of("today to yesterday"), -ERANGE);
	assert_int_equal(error_of("02:00-"), -EINVAL);
	assert_int_equal(error_of("22:00-25:00"), -EINVAL);
	assert_int_equal(error_of("14:00-16"), -EINVAL);
	assert_int_equal(error_of("@99999999999999999999"), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_is_the_last_such),
		cmocka_unit_test(dates_may_have_a_zone),
		cmocka_unit_test(times_are_taken_as_other_programs_print_them),
		cmocka_unit_test(two_times_are_a_span),
		cmocka_unit_test(summer_time_skips_an_hour_and_repeats_one),
		cmocka_unit_test(a_span_is_real_time),
		cmocka_unit_test(nothing_is_guessed_at),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
