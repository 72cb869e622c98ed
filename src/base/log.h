/* SPDX-License-Identifier: GPL-2.0-only */
/* One line to stderr per call. Control characters in the result are escaped. */
#pragma once

#define PRINTF_LIKE(format_arg) __attribute__((format(printf, format_arg, (format_arg) + 1)))

void log_error(const char *format, ...) PRINTF_LIKE(1);
/* Logs "cannot ACTION" with the cause, and returns the negative errno. */
int log_errno(const char *action);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_info(const char *format, ...) PRINTF_LIKE(1);
/* Printed only if KVMSCHED_DEBUG is set in the environment. */
void log_debug(const char *format, ...) PRINTF_LIKE(1);
