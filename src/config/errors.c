// SPDX-License-Identifier: GPL-2.0-only
#include "config/errors.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

void config_add_error(struct config_errors *errors, unsigned int line, const char *format, ...)
{
	struct config_error *error;
	va_list args;

	if (errors->nr == CONFIG_MAX_ERRORS)
		return;
	error = &errors->items[errors->nr++];
	error->line = line;
	error->file[0] = '\0';
	va_start(args, format);
	vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
}

void config_add_lateness(struct config_errors *errors)
{
	config_add_error(errors, 0, "it, or a file that it includes, has not answered in %d s",
			 CONFIG_LATE_AFTER_MS / 1000);
	errors->nr_unreadable++;
}

char *config_describe_error(char *buffer, size_t size, const char *path,
			    const struct config_error *error)
{
	char line[16] = "";

	if (error->line)
		snprintf(line, sizeof(line), ":%u", error->line);
	if (snprintf(buffer, size, "%s%s: %s", error->file[0] ? error->file : path ?: CONFIG_DEFAULT_PATH, line, error->message) <
	    0)
		*buffer = '\0';
	return buffer;
}

void config_log_errors(const char *path, const struct config_errors *errors)
{
	char text[PATH_MAX];

	for (size_t i = 0; i < errors->nr; i++)
		log_error("%s", config_describe_error(text, sizeof(text), path, &errors->items[i]));
}
