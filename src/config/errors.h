/* SPDX-License-Identifier: GPL-2.0-only */
/* The mistakes that were found in a configuration. */
#pragma once

#include <stddef.h>

#include "base/log.h"

#define CONFIG_DEFAULT_PATH "/etc/kvmsched.conf"
#define CONFIG_MAX_ERRORS 20

struct config_error {
	unsigned int line; /* 0 if it concerns the whole file */
	char file[256];	   /* empty unless it is an included one */
	char message[384];
};

struct config_errors {
	struct config_error items[CONFIG_MAX_ERRORS];
	size_t nr;	      /* it stops reading when they are full */
	size_t nr_unreadable; /* of them, those about a file that could not be included */
};

void config_add_error(struct config_errors *errors, unsigned int line, const char *format, ...)
	PRINTF_LIKE(3);

#define CONFIG_LATE_AFTER_MS 3000

void config_add_lateness(struct config_errors *errors);

/* Writes "PATH:LINE: MESSAGE", and returns buffer. */
char *config_describe_error(char *buffer, size_t size, const char *path,
			    const struct config_error *error);
void config_log_errors(const char *path, const struct config_errors *errors);
