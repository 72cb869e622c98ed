// SPDX-License-Identifier: GPL-2.0-only
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define MAX_LINE 1024

__attribute__((format(printf, 2, 0))) static void log_line(const char *level, const char *format,
							   va_list args)
{
	char line[MAX_LINE], escaped[TEXT_ESCAPED_SIZE(MAX_LINE)];

	vsnprintf(line, sizeof(line), format, args);
	fprintf(stderr, "kvmsched: %s%s\n", level, text_escape(escaped, sizeof(escaped), line));
}

void log_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line("error: ", format, args);
	va_end(args);
}

void log_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line("warning: ", format, args);
	va_end(args);
}

void log_info(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line("", format, args);
	va_end(args);
}

void log_debug(const char *format, ...)
{
	va_list args;

	if (!getenv("KVMSCHED_DEBUG"))
		return;
	va_start(args, format);
	log_line("debug: ", format, args);
	va_end(args);
}

int log_errno(const char *action)
{
	int err = -errno;

	log_error("cannot %s: %s", action, strerror(-err));
	return err;
}
