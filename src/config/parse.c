// SPDX-License-Identifier: GPL-2.0-only
/*
 * inih splits the settings, a line at a time so that every mistake gets its number. Headings are
 * read here: inih silently cuts them at 49 bytes and at the first ']', and a glob may have both.
 */
#include "config/parse.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "config/keys.h"

/* inih's buffer is 200 bytes, of which it wants three for the end of the line. */
#define MAX_SETTING 197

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

static bool begin_vm_section(struct place_in_file *place, const char *glob)
{
	struct config *config = place->config;
	struct vm_rule rule = { 0 };

	if (!*glob) {
		REFUSE(place, "[vm] needs a name or a pattern, as in [vm db-*]");
		return false;
	}
	if (strchr("\"'", *glob)) {
		REFUSE(place, "give one name or pattern, inside one pair of quotes or none: %s",
		       glob);
		return false;
	}
	rule.glob = strdup(glob);
	if (!rule.glob || ARRAY_APPEND(config->rules, config->nr_rules, rule)) {
		free(rule.glob);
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

	place->in_vm_section = strncasecmp(heading, "vm", 2) == 0 && strchr(" \t:", heading[2]);
	if (place->in_vm_section)
		return begin_vm_section(place,
					keys_unwrap(heading + 2 + strspn(heading + 2, " \t:")));
	if (strcasecmp(heading, "global") == 0)
		return true;
	if (text_nearest(heading, (const char *const[]){ "global" }, 1) == 0)
		REFUSE(place, "unknown section [%s]; did you mean [global]?", heading);
	else
		REFUSE(place, "unknown section [%s]; there are [global] and [vm NAME]", heading);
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

static void parse_line(struct place_in_file *place, char *line)
{
	line += strspn(line, " \t\f\v");
	cut_comment(line);
	if (*line == '[')
		place->skipping = !begin_section(place, line);
	else if (!*line || place->skipping)
		return;
	else if (strlen(line) > MAX_SETTING)
		REFUSE(place, "a setting may be %d bytes long at most", MAX_SETTING);
	else if (ini_parse_string(line, take_setting, place))
		REFUSE(place, "expected 'KEY = VALUE' or a [heading], not '%s'", line);
}

void parse_config(char *text, struct config *config, struct config_errors *errors)
{
	struct place_in_file place = { .config = config, .errors = errors };

	while (text && errors->nr < CONFIG_MAX_ERRORS) {
		place.line++;
		parse_line(&place, strsep(&text, "\n"));
	}
}
