/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Replaces what could identify a VM or a host by stand-ins, such as vm1. The same text gets the
 * same stand-in throughout one report.
 *
 * A search for known names would not do, since a VM may have ended long ago, and "a" is a name too.
 * A text is replaced for the place where it stands, and is kept only if it has a form that is known
 * to be public. A word of the log must besides not be a name that has been replaced before.
 */
#pragma once

#include <regex.h>
#include <stdbool.h>
#include <stdio.h>

/* What a text is. The first is for any text of which nothing is known. */
enum redact_kind {
	REDACT_TEXT,
	REDACT_VM,
	REDACT_ID, /* a UUID, or Proxmox's VMID */
	REDACT_ADDRESS,
	REDACT_TASK,   /* kept if it is a well-known name, such as "CPU 0/KVM" */
	REDACT_CGROUP, /* a path, of which each component is replaced unless it is well known */
	REDACT_POD,    /* such a component that is a pod's */
	REDACT_NEVER,
	NR_REDACT_KINDS,
};

/* The forms of text that are recognised; see redact.c. */
enum redact_form {
	FORM_TASK,
	FORM_CGROUP,
	FORM_NUMBER,
	FORM_NAME_FOLLOWS,
	FORM_TERMS,
	FORM_EXIT,
	FORM_DUMP_TASK,
	FORM_DUMP_PLAIN,
	FORM_OPTION,
	FORM_PUBLIC_OPTION,
	NR_REDACT_FORMS,
};

/* One that is all zeroes replaces nothing. */
struct redactor {
	struct json_t *stand_ins; /* by the escaped text that each stands for */
	unsigned int nr_given[NR_REDACT_KINDS];
	struct json_t *vocabulary;
	struct json_t *names; /* of VMs, by their first words */
	regex_t forms[NR_REDACT_FORMS];
	unsigned int nr_forms;
};

/* Makes it replace. Returns 0 or -ENOMEM. */
int redactor_arm(struct redactor *redactor);
void redactor_free(struct redactor *redactor);

/* The text or what replaces it, from malloc(); or NULL. */
char *redact(struct redactor *redactor, enum redact_kind kind, const char *text);

/* These do the same in place: to a buffer, and to a string from malloc() or NULL. 0 or -ENOMEM. */
int redact_buffer(struct redactor *redactor, enum redact_kind kind, char *buffer, size_t size);
int redact_string(struct redactor *redactor, enum redact_kind kind, char **string);

/* For each line of a log before any is printed, as a later line may be the first to name a VM. */
void redact_learn_log_line(struct redactor *redactor, const char *line);

/* Prints a line of our log, escaped and without a newline. */
void redact_log_line(struct redactor *redactor, const char *line, FILE *out);

/* The same for the options of one of our commands. */
void redact_options(struct redactor *redactor, const char *options, FILE *out);
