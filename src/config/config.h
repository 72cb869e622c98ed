/* SPDX-License-Identifier: GPL-2.0-only */
/* The configuration file. docs/configuration.md describes it. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "base/log.h"
#include "config/rule.h"

#define CONFIG_DEFAULT_PATH "/etc/kvmsched.conf"
#define CONFIG_VERSION 1
#define CONFIG_MAX_ERRORS 20

/* All zeros is the same as an empty file. */
struct config {
	unsigned int disabled_mechanisms;
	bool allow_core_sched;
	enum share_by share_by;
	struct address listen;
	__u64 turn_ns[NR_CLASSES]; /* 0 for the class's usual length */
	struct vm_rule *rules;
	size_t nr_rules;
	char *text;	  /* of the file itself, as it was read; NULL if there is none */
	char *whole_text; /* its settings but `version`, with the included ones in their places */
	unsigned int nr_includes;
	unsigned int nr_empty_includes; /* patterns that match no file */
	unsigned int digest; /* of the settings as written, with what they include; 0 for none */
};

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

/*
 * Reads a file, or with NULL the default one if that exists. Returns 0, or -EINVAL with at least
 * one error. It never waits for input, but a file system may keep it waiting.
 */
int config_read(const char *path, struct config *ret, struct config_errors *ret_errors);
/* The same for the @text that the file at @path had. Without @includes, it touches no file. */
int config_parse(const char *path, const char *text, bool includes, struct config *ret,
		 struct config_errors *ret_errors);
void config_free(struct config *config);

unsigned int config_turn_us(const struct config *config, enum vm_class class);

/* Every section that matches applies, and a later one overrides an earlier. */
struct vm_settings config_settings(const struct config *config, const struct vm_label *label);
/* Those add up instead. */
unsigned int config_ignored(const struct config *config, const struct vm_label *label);

/* In RESERVE_CPU, for the cgroup whose path ends with @name. */
unsigned int config_service_reserve(const struct config *config, const char *name);
bool config_has_rule(const struct config *config, enum rule_kind kind);

void config_add_error(struct config_errors *errors, unsigned int line, const char *format, ...)
	PRINTF_LIKE(3);

/* Writes "PATH:LINE: MESSAGE", and returns buffer. */
char *config_describe_error(char *buffer, size_t size, const char *path,
			    const struct config_error *error);
void config_log_errors(const char *path, const struct config_errors *errors);
