// SPDX-License-Identifier: GPL-2.0-only
#include "backend/scx/complaints.h"

#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>

#include "backend/scx/refusal.h"
#include "base/cleanup.h"
#include "base/log.h"

static struct refusal refusal; /* libbpf gives its printer no context */

static int relay_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

static int relay_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	AUTO_FREE char *text = NULL;
	char *rest;

	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		log_debug("%s", line);
		refusal_note(&refusal, line);
	}
	return 0;
}

void scx_forget_refusal(void)
{
	libbpf_set_print(relay_libbpf);
	refusal = (struct refusal){ 0 };
}

const char *scx_refusal(int err)
{
	return refusal.cause[0] ? refusal.cause : strerror(-err);
}
