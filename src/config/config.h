/* SPDX-License-Identifier: GPL-2.0-only */
/* The configuration file. docs/configuration.md describes it. */
#pragma once

#include "config/contents.h"
#include "config/errors.h"

/*
 * Reads a file, or with NULL the default one if that exists. Returns 0, or -EINVAL with at least
 * one error. It never waits for input, but a file system may keep it waiting.
 */
int config_read(const char *path, struct config *ret, struct config_errors *ret_errors);
/* The same for a command, which gives up on a file system that stalls. */
int config_read_in_time(const char *path, struct config *ret, struct config_errors *ret_errors);
/* The same for the @text that the file at @path had. Without @includes, it touches no file. */
int config_parse(const char *path, const char *text, bool includes, struct config *ret,
		 struct config_errors *ret_errors);
/*
 * The same with includes, where a pattern that matches no file keeps the lines that it gave to the
 * whole text @earlier, which may be NULL.
 */
int config_parse_after(const char *path, const char *text, const char *earlier, struct config *ret,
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
