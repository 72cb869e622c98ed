// SPDX-License-Identifier: GPL-2.0-only
#include "report/wire.h"

#include <errno.h>

#include "base/array.h"
#include "base/cpus.h"
#include "report/pack.h"

static void require(struct wire wire, bool condition, int err)
{
	if (!condition && !*wire.err)
		*wire.err = err;
}

const json_t *wire_get(struct wire wire, const char *key)
{
	return json_object_get(wire.value, key);
}

void wire_put(struct wire wire, const char *key, json_t *value)
{
	if (wire.reads || wire.writes_nulls)
		json_decref(value);
	if (!wire.reads)
		require(wire,
			!json_object_set_new_nocheck(wire.value, key,
						     wire.writes_nulls ? json_null() : value),
			-ENOMEM);
}

static const json_t *get(struct wire wire, const char *key, json_type type, unsigned int flags)
{
	const json_t *value = wire_get(wire, key);

	require(wire,
		flags & WIRE_OPTIONAL || (value && json_typeof(value) == type) ||
			(type != JSON_ARRAY && json_is_null(value)),
		-EBADMSG);
	return value;
}

static const char *text_at(struct wire wire, const char *key, unsigned int flags)
{
	return json_string_value(get(wire, key, JSON_STRING, flags)) ?: "";
}

static void put_text(struct wire wire, const char *key, const char *text, unsigned int flags)
{
	wire_put(wire, key, flags & WIRE_NULLABLE ? pack_optional_text(text) : pack_text(text));
}

void wire_number(struct wire wire, const char *key, void *place, size_t size, unsigned int flags)
{
	uint32_t narrow;
	uint64_t wide;
	void *own = size == sizeof(narrow) ? (void *)&narrow : &wide;

	if (wire.reads) {
		narrow = wide = json_integer_value(get(wire, key, JSON_INTEGER, flags));
		memcpy(place, own, size);
		return;
	}
	narrow = wide = 0;
	memcpy(own, place, size);
	wire_put(wire, key,
		 flags & WIRE_NULLABLE ? pack_optional_number(wide | narrow)
				       : pack_u64(wide | narrow));
}

void wire_text(struct wire wire, const char *key, char *buffer, size_t size, unsigned int flags)
{
	if (wire.reads)
		text_copy(buffer, size, text_at(wire, key, flags));
	else
		put_text(wire, key, buffer, flags);
}

void wire_flag(struct wire wire, const char *key, bool *flag)
{
	if (wire.reads)
		*flag = json_is_true(wire_get(wire, key));
	else
		wire_put(wire, key, json_boolean(*flag));
}

void wire_real(struct wire wire, const char *key, double *real)
{
	if (wire.reads)
		*real = json_number_value(wire_get(wire, key));
	else
		wire_put(wire, key, json_real(*real));
}

void wire_cpu_list(struct wire wire, const char *key, cpu_set_t *cpus, unsigned int flags)
{
	if (wire.reads)
		*cpus = cpus_parse(text_at(wire, key, WIRE_OPTIONAL));
	else
		put_text(wire, key, cpus_format(cpus).text, flags);
}

void wire_amount(struct wire wire, const char *key, unsigned int *amount, unsigned int flags)
{
	if (wire.reads)
		*amount = lround(fmin(fmax(json_number_value(wire_get(wire, key)), 0), MAX_CPUS) *
				 RESERVE_CPU);
	else
		wire_put(wire, key,
			 flags & WIRE_NULLABLE && !*amount ? json_null() : pack_cpus(*amount));
}

int wire_choice(struct wire wire, const char *key, int choice, const char *const *names, int nr)
{
	if (!wire.reads) {
		put_text(wire, key, names[choice], WIRE_NULLABLE);
		return choice;
	}
	while (--nr && strcmp(text_at(wire, key, WIRE_OPTIONAL), names[nr]) != 0)
		continue;
	return nr;
}

void wire_set(struct wire wire, const char *key, unsigned int *set, const char *const *names,
	      int nr, unsigned int flags)
{
	const json_t *list = wire.reads ? get(wire, key, JSON_ARRAY, flags) : NULL;

	if (!wire.reads)
		wire_put(wire, key, pack_names(*set, names, nr));
	for (size_t i = 0; i < json_array_size(list); i++)
		for (int bit = 0; bit < nr; bit++)
			if (strcmp(json_string_value(json_array_get(list, i)) ?: "", names[bit]) ==
			    0)
				*set |= 1U << bit;
}

struct wire wire_object(struct wire wire, const char *key, bool *is_there)
{
	if (!wire.reads)
		wire_put(wire, key, !is_there || *is_there ? json_object() : json_null());
	wire.value = json_object_get(wire.value, key);
	wire.value = json_is_object(wire.value) ? wire.value : NULL;
	if (wire.reads && is_there)
		*is_there = wire.value;
	return wire;
}

struct wire wire_list(struct wire wire, const char *key, unsigned int flags)
{
	if (!wire.reads)
		wire_put(wire, key, json_array());
	wire.value = (json_t *)get(wire, key, JSON_ARRAY, flags);
	return wire;
}

struct wire wire_item(struct wire list, size_t index)
{
	if (!list.reads)
		require(list, !json_array_append_new(list.value, json_object()), -ENOMEM);
	list.value = json_array_get(list.value, index);
	return list;
}

void wire_numbers(struct wire list, unsigned long long *numbers, size_t nr)
{
	for (size_t i = 0; i < nr; i++) {
		if (list.reads)
			numbers[i] = json_integer_value(json_array_get(list.value, i));
		else
			require(list, !json_array_append_new(list.value, pack_u64(numbers[i])),
				-ENOMEM);
	}
}

void *wire_allocate(struct wire list, size_t item_size, size_t *ret_nr)
{
	const size_t nr = json_array_size(list.value);
	void *items = nr ? calloc(nr, item_size) : NULL;

	require(list, items || !nr, -ENOMEM);
	*ret_nr = items ? nr : 0;
	return items;
}
