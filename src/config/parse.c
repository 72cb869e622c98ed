// SPDX-License-Identifier: GPL-2.0-only
/*
 * inih splits the settings, a line at a time so that every mistake gets its number. Headings are
 * read here: inih silently cuts them at 49 bytes and at the first ']', and a glob may have both.
 */
#include "config/parse.h"

#include <ctype.h>
#include <glob.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/marks.h"
#include "config/source.h"

#define MAX_INCLUDED 64 /* files */

/* A comment starts a line, or follows a blank or a heading, outside quotes. */
static void cut_comment(char *line)
{
	char quote = '\0';

	for (char *at = line; *at; at++) {
		if (quote) {
			quote = *at == quote ? '\0' : quote;
		} else if (strchr("\"'", *at) && strchr(at + 1, *at)) {
			quote = *at;
		} else if (strchr("#;", *at) && (at == line || strchr(" \t]", at[-1]))) {
			*at = '\0';
			break;
		}
	}
	for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
		*--end = '\0';
}

static bool begin_vm_section(struct place_in_file *place, enum rule_kind kind, char *pattern)
{
	struct config *config = place->config;
	struct vm_rule rule = { .kind = kind, .line = place->line };
	const char *needs = rule_take_pattern(&rule, &pattern);

	if (needs) {
		REFUSE(place, "[%s] needs %s", rule_kind_names[kind], needs);
		return false;
	}
	if (strchr("\"'", *pattern)) {
		REFUSE(place, "give one name or pattern, inside one pair of quotes or none: %s",
		       pattern);
		return false;
	}
	rule.pattern = strdup(pattern);
	rule.file = place->file ? strdup(place->file) : NULL;
	if (!rule.pattern || ARRAY_APPEND(config->rules, config->nr_rules, rule)) {
		free(rule.pattern);
		free(rule.file);
		REFUSE(place, "out of memory");
		return false;
	}
	keys_begin_vm_section(place);
	return true;
}

/* Returns false if it has refused the heading. */
static bool begin_section(struct place_in_file *place, char *line)
{
	char *heading;

	if (!text_ends_with(line, "]")) {
		REFUSE(place, "a heading must end with ']'");
		return false;
	}
	line[strlen(line) - 1] = '\0';
	heading = keys_unwrap(line + 1);

	for (int kind = 0; kind < NR_RULE_KINDS; kind++) {
		const size_t length = strlen(rule_kind_names[kind]);

		place->in_vm_section = strncasecmp(heading, rule_kind_names[kind], length) == 0 &&
				       strchr(" \t:", heading[length]);
		if (place->in_vm_section)
			return begin_vm_section(
				place, kind,
				keys_unwrap(heading + length + strspn(heading + length, " \t:")));
	}
	if (strcasecmp(heading, "global") == 0)
		return true;
	if (text_nearest(heading, (const char *const[]){ "global" }, 1) == 0)
		REFUSE(place, "unknown section [%s]; did you mean [global]?", heading);
	else
		REFUSE(place,
		       "unknown section [%s]; there are [global], [vm NAME], [vmid N], [cgroup "
		       "GLOB], [tag GLOB], [uuid UUID] and [service GLOB]",
		       heading);
	return false;
}

static int take_setting(void *place, const char *section, const char *name, const char *value)
{
	char name_copy[MAX_SETTING + 1], value_copy[MAX_SETTING + 1];

	text_copy(name_copy, sizeof(name_copy), name);
	text_copy(value_copy, sizeof(value_copy), value);
	keys_set(place, name_copy, value_copy);
	return true;
}

/* Where the files of a configuration are, and what has come of them so far. */
struct inclusion {
	const char *path;
	bool includes;
	const char *earlier;
	unsigned int nr_files;
	FILE *whole;
};

static void parse_text(struct place_in_file *place, struct inclusion *inclusion, char *text);

static void refuse_unreadable(struct place_in_file *place, const char *path, const char *why)
{
	place->errors->nr_unreadable += place->errors->nr < CONFIG_MAX_ERRORS;
	REFUSE(place, "cannot include %s: %s", path, why);
}

/* Its keys count as global until its first heading. What follows it is global again. */
static void include_text(struct place_in_file *place, struct inclusion *inclusion, const char *path,
			 char *text)
{
	struct place_in_file inner = { .config = place->config,
				       .errors = place->errors,
				       .file = path,
				       .global_keys = place->global_keys };
	const size_t first_error = place->errors->nr;

	parse_text(&inner, inclusion, text);
	place->global_keys = inner.global_keys;
	for (size_t i = first_error; i < place->errors->nr; i++)
		text_copy(place->errors->items[i].file, sizeof(place->errors->items[i].file), path);
}

static void include_file(struct place_in_file *place, struct inclusion *inclusion, const char *path)
{
	AUTO_FREE char *text = NULL;
	const char *why_not;

	if (++inclusion->nr_files > MAX_INCLUDED) {
		REFUSE(place, "at most %d files may be included", MAX_INCLUDED);
		return;
	}
	why_not = source_read(path, &text);
	if (why_not) {
		refuse_unreadable(place, path, why_not);
		return;
	}
	include_text(place, inclusion, path, text);
	fputs("[global]\n", inclusion->whole);
}

static void recall(struct place_in_file *place, struct inclusion *inclusion, const char *pattern)
{
	AUTO_FREE char *text = marks_recall(inclusion->earlier, pattern);
	struct config_error *lost = &place->config->lost;

	if (!text)
		return;
	marks_begin(inclusion->whole, pattern);
	include_text(place, inclusion, pattern, text);
	marks_end(inclusion->whole);
	lost->line = place->line;
	snprintf(lost->message, sizeof(lost->message),
		 "%.128s matches no file any more; its settings stay in force until a reload",
		 pattern);
}

/*
 * A pattern may match nothing, as in an empty folder. The folder itself must be there, as must a
 * plain path, or a cluster's file system that is not mounted would silently end its settings.
 */
static void include(struct place_in_file *place, struct inclusion *inclusion, const char *pattern)
{
	const char *slash = *pattern == '/' ? NULL : strrchr(inclusion->path, '/');
	const int length = slash ? (int)(slash + 1 - inclusion->path) : 0;
	AUTO(globfree) glob_t found = { 0 };
	AUTO_FREE char *full = NULL;
	int result;

	if (place->file) {
		REFUSE(place, "an included file cannot include another");
		return;
	}
	place->config->nr_includes++;
	if (!inclusion->includes)
		return;
	if (asprintf(&full, "%.*s%s", length, inclusion->path, pattern) < 0) {
		full = NULL;
		REFUSE(place, "out of memory");
		return;
	}
	result = glob(full, GLOB_NOMAGIC | GLOB_ERR, NULL, &found);
	if (result && result != GLOB_NOMATCH) {
		refuse_unreadable(place, full, strerror(errno));
		return;
	}
	if (result == GLOB_NOMATCH) {
		recall(place, inclusion, pattern);
		return;
	}
	marks_begin(inclusion->whole, pattern);
	array_for_each(path, found.gl_pathv, lesser(found.gl_pathc, MAX_INCLUDED + 1))
		include_file(place, inclusion, *path);
	marks_end(inclusion->whole);
}

static void parse_setting(struct place_in_file *place, struct inclusion *inclusion,
			  const char *line)
{
	place->include[0] = '\0';
	if (strlen(line) > MAX_SETTING)
		REFUSE(place, "a setting may be %d bytes long at most", MAX_SETTING);
	else if (ini_parse_string(line, take_setting, place))
		REFUSE(place, "expected 'KEY = VALUE' or a [heading], not '%s'", line);
	if (place->include[0])
		include(place, inclusion, place->include);
	else if (strncasecmp(line, "version", strlen("version")) != 0)
		fprintf(inclusion->whole, "%s\n", line);
}

static void parse_text(struct place_in_file *place, struct inclusion *inclusion, char *text)
{
	while (text && *text && place->errors->nr < CONFIG_MAX_ERRORS) {
		char *line = strsep(&text, "\n");

		place->line++;
		line += strspn(line, " \t\f\v");
		cut_comment(line);
		if (*line == '[') {
			fprintf(inclusion->whole, "%s\n", line);
			place->skipping = !begin_section(place, line);
		} else if (*line && !place->skipping) {
			parse_setting(place, inclusion, line);
		}
	}
}

int parse_config(const char *path, bool includes, const char *earlier, struct config *config,
		 struct config_errors *errors)
{
	struct place_in_file place = { .config = config, .errors = errors };
	AUTO_FREE char *text = strdup(config->text);
	size_t size;
	struct inclusion inclusion = { .path = path,
				       .includes = includes,
				       .earlier = earlier,
				       .whole = open_memstream(&config->whole_text, &size) };

	if (!inclusion.whole)
		return -ENOMEM;
	parse_text(&place, &inclusion, text);
	return fclose(inclusion.whole) || !text ? -ENOMEM : 0;
}
