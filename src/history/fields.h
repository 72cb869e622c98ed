/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of a snapshot that the history keeps. A name, once released, keeps its meaning. */
#pragma once

#include <stddef.h>

#include "report/redact.h"

enum field_type {
	FIELD_NUMBER, /* of any size, or a bool */
	FIELD_REAL,
	FIELD_TAGS, /* a pointer from malloc(), or NULL. Long tags are not kept. */
	FIELD_TEXT,
	FIELD_STRING, /* from malloc() */
	FIELD_CPUS,
	FIELD_FIGURES,
	FIELD_LIST,
};

struct field {
	const char *name; /* NULL after the last */
	enum field_type type;
	size_t offset, size; /* for a list, of its pointer and of an item */
	size_t count_offset;
	const struct field *fields;
	enum redact_kind kind; /* of a text; a bug report replaces one that is not given a kind */
};

extern const struct field snapshot_fields[];
