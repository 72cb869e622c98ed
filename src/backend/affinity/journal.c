// SPDX-License-Identifier: GPL-2.0-only
#include "backend/affinity/journal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/cpus.h"
#include "base/log.h"
#include "base/text.h"

#define MAGIC "kvmsched-journal "
#define NO_CPUS "-"
#define SUM_FORMAT " %08" PRIx32
#define SUM_LENGTH 9
#define MAX_LINE (4 * sizeof(struct cpus_text) + 128)

/* FNV-1a. */
static uint32_t checksum(const char *text, size_t length)
{
	uint32_t sum = 2166136261;

	for (size_t i = 0; i < length; i++)
		sum = (sum ^ (unsigned char)text[i]) * 16777619;
	return sum;
}

static PRINTF_LIKE(2) void put_line(FILE *out, const char *format, ...)
{
	char line[MAX_LINE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(out, "%s" SUM_FORMAT "\n", line, checksum(line, strlen(line)));
}

static struct cpus_text format_cpus(const cpu_set_t *cpus)
{
	return CPU_COUNT(cpus) ? cpus_format(cpus) : (struct cpus_text){ NO_CPUS };
}

char *journal_format(const struct journal *journal)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	int failed;

	if (!out)
		return NULL;
	put_line(out, MAGIC "%d %s", JOURNAL_VERSION, journal->boot.text);
	array_for_each(hold, journal->holds, journal->nr_holds)
		put_line(out, "thread %d %d %" PRIu64 " %" PRIu64 " %s %s %s %s", hold->pid,
			 hold->tid, hold->start_ticks, hold->since_ticks,
			 format_cpus(&hold->pin).text, format_cpus(&hold->given).text,
			 format_cpus(&hold->before).text, format_cpus(&hold->seat).text);
	put_line(out, "end %zu", journal->nr_holds);
	failed = ferror(out);
	return fclose(out) || failed ? NULL : TAKE(text);
}

struct reader {
	const char *next, *end;
	size_t number;
	char line[MAX_LINE];
};

/* Steps over a line. Returns whether it is whole, and then leaves it without its checksum. */
static bool take_line(struct reader *reader)
{
	const char *start = reader->next, *newline = memchr(start, '\n', reader->end - start);
	const size_t length = (newline ?: reader->end) - start;
	char sum[SUM_LENGTH + 1];

	reader->next = newline ? newline + 1 : reader->end;
	reader->number++;
	text_copy(reader->line, sizeof(reader->line), "");
	if (length >= MAX_LINE || memchr(start, '\0', length))
		return false;
	*(char *)mempcpy(reader->line, start, length) = '\0';
	if (!newline || length < SUM_LENGTH)
		return false;
	snprintf(sum, sizeof(sum), SUM_FORMAT, checksum(start, length - SUM_LENGTH));
	if (strcmp(reader->line + length - SUM_LENGTH, sum) != 0)
		return false;
	reader->line[length - SUM_LENGTH] = '\0';
	return true;
}

static bool take_id(char **words, pid_t *ret)
{
	unsigned int id;

	if (!*words || !text_match_number(strsep(words, " "), "", "", &id) || !id)
		return false;
	*ret = id;
	return true;
}

static bool take_ticks(char **words, uint64_t *ret)
{
	const char *word = strsep(words, " ") ?: "";
	const size_t nr_digits = strspn(word, "0123456789");

	*ret = strtoull(word, NULL, 10);
	return nr_digits && nr_digits < 20 && !word[nr_digits];
}

static bool take_cpus(char **words, cpu_set_t *ret)
{
	const char *word = strsep(words, " ") ?: "";

	*ret = cpus_parse(word);
	return strcmp(word, format_cpus(ret).text) == 0;
}

static bool parse_hold(char *words, struct hold *hold)
{
	return strcmp(strsep(&words, " "), "thread") == 0 && take_id(&words, &hold->pid) &&
	       take_id(&words, &hold->tid) && take_ticks(&words, &hold->start_ticks) &&
	       take_ticks(&words, &hold->since_ticks) && take_cpus(&words, &hold->pin) &&
	       take_cpus(&words, &hold->given) && take_cpus(&words, &hold->before) &&
	       take_cpus(&words, &hold->seat) && !words;
}

static PRINTF_LIKE(2) int note_damage(struct journal *journal, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (!journal->damage[0])
		vsnprintf(journal->damage, sizeof(journal->damage), format, args);
	va_end(args);
	return -EBADMSG;
}

/* Another version may have another checksum, so the version is looked at first. */
static int parse_heading(struct reader *reader, struct journal *journal)
{
	const bool whole = take_line(reader);
	const char *rest = text_after(reader->line, MAGIC);
	unsigned int version;

	if (!rest || !text_take_number(&rest, &version))
		return note_damage(journal, "it does not begin as a journal does");
	if (version != JOURNAL_VERSION) {
		note_damage(journal, "it has version %u, and this kvmsched reads version %d",
			    version, JOURNAL_VERSION);
		return -EPROTONOSUPPORT;
	}
	if (!whole || *rest != ' ' || !rest[1] || strlen(rest) > sizeof(journal->boot.text))
		return note_damage(journal, "line 1 is damaged");
	text_copy(journal->boot.text, sizeof(journal->boot.text), rest + 1);
	return 0;
}

static int parse_records(struct reader *reader, struct journal *journal)
{
	bool ended = false;

	while (reader->next < reader->end) {
		const bool whole = take_line(reader);
		const struct hold *last =
			journal->nr_holds ? &journal->holds[journal->nr_holds - 1] : NULL;
		struct hold hold = { 0 };
		unsigned int count;

		if (ended)
			return note_damage(journal, "line %zu follows the end", reader->number);
		ended = whole && text_match_number(reader->line, "end ", "", &count);
		if (ended && count != journal->nr_holds)
			note_damage(journal, "it has %zu of %u records", journal->nr_holds, count);
		if (ended)
			continue;
		if (!whole || !parse_hold(reader->line, &hold) || (last && last->tid >= hold.tid))
			note_damage(journal, "line %zu is damaged", reader->number);
		else if (ARRAY_APPEND(journal->holds, journal->nr_holds, hold))
			return -ENOMEM;
	}
	if (!ended)
		note_damage(journal, "it is cut off after line %zu", reader->number);
	return journal->damage[0] ? -EBADMSG : 0;
}

int journal_parse(const char *text, size_t size, struct journal *journal)
{
	struct reader reader = { .next = text, .end = text + size };

	return parse_heading(&reader, journal) ?: parse_records(&reader, journal);
}

void journal_free(struct journal *journal)
{
	free(journal->holds);
	*journal = (struct journal){ 0 };
}
