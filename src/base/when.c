// SPDX-License-Identifier: GPL-2.0-only
/*
 * A text is first read into the parts that it gives, and only then placed on the calendar: which
 * day "03:00" means depends on a zone that may follow it. "Wall" times are a clock's readings,
 * counted in seconds as if they were UTC.
 */
#include "base/when.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define HOUR_S 3600L
#define DAY_S (24 * HOUR_S)
#define UNSET INT_MIN
#define MAX_TEXT 128
#define DIGITS "0123456789"

struct parts {
	struct tm tm; /* whose year, day of the month and weekday may be UNSET */
	int days_ago; /* UNSET unless it says "today" or "yesterday" */
	bool has_offset;
	long offset_s;
	char zone[8];  /* an abbreviation, or empty */
	bool is_exact; /* then only the next counts */
	time_t at;
};

/* For times from a host in another zone. Names with several meanings, such as CST, are left out. */
static const struct zone {
	const char *name;
	int minutes;
} zones[] = {
	{ "z", 0 },	  { "ut", 0 },	    { "utc", 0 },    { "gmt", 0 },    { "wet", 0 },
	{ "west", 60 },	  { "bst", 60 },    { "cet", 60 },   { "cest", 120 }, { "eet", 120 },
	{ "eest", 180 },  { "msk", 180 },   { "wat", 60 },   { "cat", 120 },  { "sast", 120 },
	{ "eat", 180 },	  { "idt", 180 },   { "pkt", 300 },  { "wib", 420 },  { "hkt", 480 },
	{ "awst", 480 },  { "jst", 540 },   { "kst", 540 },  { "acst", 570 }, { "acdt", 630 },
	{ "aest", 600 },  { "aedt", 660 },  { "nzst", 720 }, { "nzdt", 780 }, { "nst", -210 },
	{ "ndt", -150 },  { "ast", -240 },  { "adt", -180 }, { "est", -300 }, { "edt", -240 },
	{ "cdt", -300 },  { "mst", -420 },  { "mdt", -360 }, { "pst", -480 }, { "pdt", -420 },
	{ "akst", -540 }, { "akdt", -480 }, { "hst", -600 },
};

/* Steps over the first format that fits up to the end of a word, and over the blanks after it. */
static bool take(const char **text, const char *const *formats, const char *may_follow,
		 struct tm *tm)
{
	for (; *formats; formats++) {
		struct tm tried = *tm;
		const char *rest = strptime(*text, *formats, &tried);

		if (rest && strchr(may_follow, *rest)) {
			*tm = tried;
			*text = rest + strspn(rest, " ,");
			return true;
		}
	}
	return false;
}

#define TAKE_ANY(text, may_follow, tm, ...) \
	take(text, (const char *const[]){ __VA_ARGS__, NULL }, may_follow, tm)

static int parse_ago(char *text, time_t now, time_t *ret)
{
	if (text_ends_with(text, "ago"))
		text[strlen(text) - strlen("ago")] = '\0';
	text += *text == '-';
	/* One number and unit after another, as in "1h30m". */
	do {
		char *unit = text + strspn(text, "0123456789. "), part[MAX_TEXT];
		char *end = unit + strcspn(unit, "0123456789 ");
		uint64_t ns;

		text_copy(part, end - text + 1, text);
		if (text_parse_duration(part, 0, &ns))
			return -EINVAL;
		now -= (time_t)(ns / 1000000000);
		text = end + strspn(end, " ");
	} while (*text);
	*ret = now;
	return 0;
}

/* strptime() would take the hour of "Dec 24 6 pm" for a year. */
static bool take_full_date(const char **text, struct tm *date)
{
	const char *rest = *text;

	if (!TAKE_ANY(&rest, " ,t", date, "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y",
		      "%b %d %Y", "%b %d, %Y") ||
	    date->tm_year < 0)
		return false;
	*text = rest;
	return true;
}

static void take_day(const char **text, struct parts *parts)
{
	struct tm weekday = { .tm_wday = UNSET }, date = { 0 };
	bool has_year;

	if (TAKE_ANY(text, " ,", &date, "today")) {
		parts->days_ago = 0;
		return;
	}
	if (TAKE_ANY(text, " ,", &date, "yesterday")) {
		parts->days_ago = 1;
		return;
	}
	TAKE_ANY(text, " ,", &weekday, "%a");
	parts->tm.tm_wday = weekday.tm_wday;
	has_year = take_full_date(text, &date);
	if (!has_year && !TAKE_ANY(text, " ,", &date, "%b %d", "%d %b"))
		return;
	parts->tm.tm_year = has_year ? date.tm_year : UNSET;
	parts->tm.tm_mon = date.tm_mon;
	parts->tm.tm_mday = date.tm_mday;
}

static bool take_time(const char **text, bool is_iso, struct tm *tm)
{
	const char *rest = *text;
	struct tm time = { 0 };

	if (!TAKE_ANY(&rest, " ,z+-.", &time, "%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S",
		      "%H:%M") &&
	    !(is_iso && TAKE_ANY(&rest, " z+-", &time, "%H")))
		return false;
	/* A fraction of a second. take() has stepped over the comma of one. */
	if (*rest == '.' || (rest[-1] == ',' && isdigit((unsigned char)*rest)))
		rest += 1 + strspn(rest + 1, DIGITS);
	*text = rest + strspn(rest, " ");
	tm->tm_hour = time.tm_hour;
	tm->tm_min = time.tm_min;
	tm->tm_sec = time.tm_sec;
	return true;
}

/* Any other is more likely the end of a span. */
static bool is_offset_in_use(long offset_s)
{
	return offset_s >= -12 * HOUR_S && offset_s <= 14 * HOUR_S && offset_s % (HOUR_S / 4) == 0;
}

/* Go prints an offset and then a name, which may be an offset too. The first counts. */
static void take_zone(const char **text, struct parts *parts)
{
	struct tm tm = { 0 };
	size_t length;

	parts->has_offset = **text != 'z' && TAKE_ANY(text, " ", &tm, "%z", "utc%z", "gmt%z");
	parts->offset_s = tm.tm_gmtoff;
	if (parts->has_offset && TAKE_ANY(text, " ", &tm, "%z"))
		return;
	length = strspn(*text, "abcdefghijklmnopqrstuvwxyz");
	if (length < sizeof(parts->zone) && strchr(" ", (*text)[length])) {
		text_copy(parts->zone, length + 1, *text);
		*text += length + strspn(*text + length, " ");
	}
}

static bool read_calendar(const char *text, struct parts *parts)
{
	const char *const begin = text;
	struct tm year = { 0 };
	bool is_iso;

	take_day(&text, parts);
	is_iso = *text == 't' && text != begin && isdigit((unsigned char)text[1]);
	text = text_after(text, "at ") ?: text + is_iso;
	if (take_time(&text, is_iso, &parts->tm)) {
		take_zone(&text, parts);
		/* date(1) prints the year last. */
		if (parts->tm.tm_mday != UNSET && parts->tm.tm_year == UNSET &&
		    strspn(text, DIGITS) == 4 && TAKE_ANY(&text, " ", &year, "%Y"))
			parts->tm.tm_year = year.tm_year;
	}
	/* Go appends the reading of its monotonic clock. */
	return text != begin && is_offset_in_use(parts->offset_s) &&
	       (!*text || text_after(text, "m=+"));
}

static bool read_epoch(const char *text, time_t *ret)
{
	const size_t nr_digits = *text == '@' ? strspn(text + 1, DIGITS) : 0;
	const char *rest = text + 1 + nr_digits;

	if (!nr_digits || nr_digits > 11 ||
	    (*rest && (*rest != '.' || rest[1 + strspn(rest + 1, DIGITS)])))
		return false;
	*ret = strtoll(text + 1, NULL, 10);
	return true;
}

/* In lower case and without blanks at its ends. systemctl adds "; 2h ago", which is dropped. */
static bool make_plain(char *plain, const char *text)
{
	text += strspn(text, " \t");
	if (strlen(text) >= MAX_TEXT)
		return false;
	text_copy(plain, strcspn(text, ";") + 1, text);
	for (char *at = plain; *at; at++)
		*at = isspace((unsigned char)*at) ? ' ' : (char)tolower((unsigned char)*at);
	while (text_ends_with(plain, " "))
		plain[strlen(plain) - 1] = '\0';
	return true;
}

static bool read_parts(const char *text, time_t now, struct parts *parts)
{
	char plain[MAX_TEXT];

	*parts = (struct parts){ .tm = { .tm_year = UNSET, .tm_mday = UNSET, .tm_wday = UNSET },
				 .days_ago = UNSET,
				 .at = now };
	if (!make_plain(plain, text))
		return false;
	if (read_calendar(plain, parts))
		return true;
	parts->is_exact = true;
	return strcmp(plain, "now") == 0 || read_epoch(plain, &parts->at) ||
	       parse_ago(plain, now, &parts->at) == 0;
}

/* The end of a span may be 24:00, which is the first midnight after its beginning. */
static bool read_end(const char *text, time_t now, struct parts *parts)
{
	return read_parts(strcmp(text, "24:00") == 0 ? "00:00" : text, now, parts);
}

static long local_offset(time_t at)
{
	struct tm tm;

	return localtime_r(&at, &tm) ? tm.tm_gmtoff : 0;
}

/*
 * The first and the last moment at which the local clock showed a time. They differ in the hour
 * that the end of summer time repeats. A time that its beginning skips is read by the old offset.
 */
static struct when_span local_moments(time_t wall)
{
	const long before = local_offset(wall - DAY_S), after = local_offset(wall + DAY_S);
	const bool was = local_offset(wall - before) == before;
	const bool is = local_offset(wall - after) == after;

	return (struct when_span){ wall - (is && !was ? after : before),
				   wall - (is ? after : before) };
}

/* The local zone's own names come first, in summer and in winter. */
static int resolve_zone(struct parts *parts, time_t now)
{
	if (parts->is_exact || parts->has_offset || !*parts->zone)
		return 0;
	parts->has_offset = true;
	for (time_t at = now; at > now - 365 * DAY_S; at -= 30 * DAY_S) {
		struct tm tm;

		if (localtime_r(&at, &tm) && strcasecmp(tm.tm_zone, parts->zone) == 0) {
			parts->offset_s = tm.tm_gmtoff;
			return 0;
		}
	}
	array_for_each(zone, zones, ARRAY_SIZE(zones)) {
		parts->offset_s = 60L * zone->minutes;
		if (strcmp(zone->name, parts->zone) == 0)
			return 0;
	}
	return -ENOENT;
}

static bool is_time_of_day(const struct parts *parts)
{
	return !parts->is_exact && parts->tm.tm_mday == UNSET && parts->tm.tm_wday == UNSET &&
	       parts->days_ago == UNSET;
}

/*
 * Takes what the parts leave open from @near, and goes back by so many days, weeks or years: by the
 * smallest of those that is open. Returns false for a day such as February 30.
 */
static bool place(const struct parts *parts, time_t near, int back, struct when_span *ret)
{
	time_t wall = near + (parts->has_offset ? parts->offset_s : local_offset(near));
	struct tm tm = parts->tm, today;

	if (!gmtime_r(&wall, &today))
		return false;
	if (tm.tm_mday != UNSET) {
		tm.tm_year = tm.tm_year == UNSET ? today.tm_year - back : tm.tm_year;
	} else {
		if (parts->days_ago != UNSET)
			back = parts->days_ago;
		else if (tm.tm_wday != UNSET)
			back = 7 * back + (today.tm_wday - tm.tm_wday + 7) % 7;
		tm.tm_year = today.tm_year;
		tm.tm_mon = today.tm_mon;
		tm.tm_mday = today.tm_mday - back;
	}
	wall = timegm(&tm);
	*ret = parts->has_offset
		       ? (struct when_span){ wall - parts->offset_s, wall - parts->offset_s }
		       : local_moments(wall);
	return parts->tm.tm_mday == UNSET || tm.tm_mday == parts->tm.tm_mday;
}

/* The last such moment. It is a span only in an hour that has occurred twice. */
static int place_before(struct parts *parts, time_t now, struct when_span *ret)
{
	const int err = resolve_zone(parts, now);

	*ret = (struct when_span){ parts->at, parts->at };
	if (err || parts->is_exact)
		return err;
	if ((!place(parts, now, 0, ret) || ret->from > now) && !place(parts, now, 1, ret))
		return -EINVAL;
	ret->to = ret->to > now ? ret->from : ret->to;
	return 0;
}

/* Where an hour occurs twice, a span takes in both. A zone at one end holds for the other too. */
int when_parse_ends(const char *from, const char *to, time_t now, struct when_span *ret)
{
	struct when_span begins, ends;
	struct parts first, last;
	int err;

	if (!read_parts(from, now, &first) || !read_end(to, now, &last))
		return -EINVAL;
	err = resolve_zone(&first, now) ?: resolve_zone(&last, now);
	if (!first.is_exact && is_time_of_day(&last) && first.has_offset != last.has_offset) {
		first.offset_s = last.offset_s = first.has_offset ? first.offset_s : last.offset_s;
		first.has_offset = last.has_offset = true;
	}
	err = err ?: place_before(&first, now, &begins) ?: place_before(&last, now, &ends);
	if (err)
		return err;
	if (is_time_of_day(&last) && place(&last, begins.from, 0, &ends) && ends.to <= begins.from)
		place(&last, begins.from, -1, &ends);
	*ret = (struct when_span){ begins.from, ends.to };
	return ret->from < ret->to ? 0 : -ERANGE;
}

/*
 * Finds the dash of "02:00-04:00". The same characters are a zone where date(1) prints them: after
 * an ISO date with a "T" or with seconds. They are one too after a blank, as in "02:00 -04:00".
 */
static char *find_dash(char *text)
{
	const char *colon = strchr(text, ':');
	char *dash = strrchr(text, '-');
	struct parts parts;
	struct tm tm = { 0 };
	const char *rest = text;
	bool is_stamp;

	if (!dash || dash == text || dash[-1] == ' ' || !strpbrk(dash, ":m") ||
	    !read_end(dash + 1, 0, &parts) || !is_time_of_day(&parts))
		return NULL;
	is_stamp = TAKE_ANY(&rest, " t", &tm, "%Y-%m-%d") &&
		   (*rest == 't' || (colon && colon + 3 < dash && colon[3] == ':'));
	return is_stamp && strlen(dash) == strlen("-04:00") && read_parts(text, 0, &parts) ? NULL
											   : dash;
}

int when_parse(const char *text, time_t now, struct when_span *ret)
{
	static const char *const separators[] = { "..", " to ", " - ", "\u2013" };
	char plain[MAX_TEXT], *between;
	struct parts parts;
	int err;

	if (!make_plain(plain, text))
		return -EINVAL;
	array_for_each(separator, separators, ARRAY_SIZE(separators)) {
		between = strstr(plain, *separator);
		if (between) {
			*between = '\0';
			return when_parse_ends(plain, between + strlen(*separator), now, ret);
		}
	}
	between = find_dash(plain);
	if (between) {
		*between = '\0';
		return when_parse_ends(plain, between + 1, now, ret);
	}
	err = read_parts(plain, now, &parts) ? place_before(&parts, now, ret) : -EINVAL;
	if (!err)
		ret->from = ret->to;
	return err;
}

struct when_text when_format(time_t at)
{
	const struct when_span moments = local_moments(at + local_offset(at));
	struct when_text when = { "" };
	struct tm tm;

	if (localtime_r(&at, &tm))
		strftime(when.text, sizeof(when.text),
			 moments.from == moments.to ? "%F %T" : "%F %T %Z", &tm);
	return when;
}

struct when_text when_format_utc(time_t at)
{
	struct when_text when = { "" };
	struct tm tm;

	if (gmtime_r(&at, &tm))
		strftime(when.text, sizeof(when.text), "%FT%TZ", &tm);
	return when;
}

struct when_text when_format_length(double seconds)
{
	const long s = lround(seconds);
	struct when_text when;

	if (s < 60)
		snprintf(when.text, sizeof(when.text), seconds < 0.95 ? "%.1fs" : "%.0fs", seconds);
	else if (s < HOUR_S)
		snprintf(when.text, sizeof(when.text), "%ldm%02lds", s / 60, s % 60);
	else if (s < DAY_S)
		snprintf(when.text, sizeof(when.text), "%ldh%02ldm", s / HOUR_S, s / 60 % 60);
	else
		snprintf(when.text, sizeof(when.text), "%ldd%02ldh", s / DAY_S, s / HOUR_S % 24);
	return when;
}
