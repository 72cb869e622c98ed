/* SPDX-License-Identifier: GPL-2.0-only */
/* Building JSON. Jansson's packers fail when given NULL, so a lack of memory reaches the top. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/when.h"
#include "report/schema.h"
#include "stats/names.h"

#define PACK_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6))

static inline json_t *pack_u64(uint64_t number)
{
	return json_integer((json_int_t)number);
}

/* Escaped like any other output, because scripts print what they find in JSON. */
static inline json_t *pack_text(const char *text)
{
	AUTO_FREE char *escaped = text_escaped(text);

	return json_string(escaped);
}

static inline json_t *pack_optional_text(const char *text)
{
	return text && *text ? pack_text(text) : json_null();
}

/* These two consume their arguments, and return the container or NULL. */
static inline json_t *append(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

static inline json_t *put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

/* What a VM is known by, besides its name. */
static inline json_t *put_aliases(json_t *object, const struct snapshot_vm *vm)
{
	object = put(object, "vmid", vm_vmid(vm) ? json_integer(vm_vmid(vm)) : json_null());
	object = put(object, "uuid", pack_optional_text(vm->identity.uuid));
	return put(object, "title", pack_optional_text(vm->identity.title));
}

static inline json_t *pack_tags(const struct tags *tags)
{
	json_t *list = json_array();

	if (!tags)
		return list;
	tags_for_each(tag, tags) {
		list = append(list, pack_text(tag));
	}
	return list;
}

static inline json_t *new_document(void)
{
	return json_pack("{s:i}", "schema", REPORT_SCHEMA);
}

static inline json_t *put_time(json_t *document, const struct snapshot *snapshot)
{
	document = put(document, "seconds", json_real(snapshot->seconds));
	return put(document, "at",
		   snapshot->recorded_at ? json_string(when_format_utc(snapshot->recorded_at).text)
					 : json_null());
}

static inline char *finish_document(json_t *document)
{
	char *text = json_dumps(document, PACK_FLAGS);

	json_decref(document);
	return text;
}

static inline json_t *pack_optional_number(uint64_t number)
{
	return number ? pack_u64(number) : json_null();
}

/* Those that have a bit in @set. */
static inline json_t *pack_names(unsigned int set, const char *const *names, int nr_names)
{
	json_t *array = json_array();

	for (int i = 0; i < nr_names; i++)
		if (set & 1U << i)
			array = append(array, json_string(names[i]));
	return array;
}

static inline json_t *pack_mechanisms(unsigned int mechanisms)
{
	return pack_names(mechanisms, mechanism_names, NR_MECHANISMS);
}

static inline json_t *pack_cpus(unsigned int reserve)
{
	return json_real(round(100.0 * reserve / RESERVE_CPU) / 100);
}
