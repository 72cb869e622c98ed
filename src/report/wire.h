/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Carries members between a struct and a JSON object, in either direction, so that one list of
 * members is both a format's writer and its reader. A wire that writes changes no member. The first
 * error is kept, and later reads give zeros, so only the end result needs checking.
 */
#pragma once

#include <jansson.h>
#include <sched.h>
#include <stdbool.h>

struct wire {
	json_t *value; /* an object or a list, which it borrows; NULL if that is absent */
	bool reads;
	bool writes_nulls; /* in place of every value */
	int *err;	   /* -EBADMSG or -ENOMEM */
};

enum wire_flags {
	WIRE_REQUIRED = 0,
	WIRE_OPTIONAL = 1, /* A reader does without it, as an older writer does not know it. */
	WIRE_NULLABLE = 2, /* Zero, or the empty text, is written as null. */
};

/* For what only one side does. A reader puts nothing, and @value is consumed either way. */
const json_t *wire_get(struct wire wire, const char *key);
void wire_put(struct wire wire, const char *key, json_t *value);

/* For an unsigned member, or an int that is never negative, of 32 or 64 bits. */
#define WIRE_NUMBER(wire, key, member, flags) \
	wire_number(wire, key, &(member), sizeof(member), flags)
void wire_number(struct wire wire, const char *key, void *place, size_t size, unsigned int flags);

#define WIRE_TEXT(wire, key, member, flags) wire_text(wire, key, member, sizeof(member), flags)
void wire_text(struct wire wire, const char *key, char *buffer, size_t size, unsigned int flags);

/* These are all optional. */
void wire_flag(struct wire wire, const char *key, bool *flag);
void wire_real(struct wire wire, const char *key, double *real);
void wire_cpu_list(struct wire wire, const char *key, cpu_set_t *cpus, unsigned int flags);
/* It is in RESERVE_CPU, and is written in CPUs. */
void wire_amount(struct wire wire, const char *key, unsigned int *amount, unsigned int flags);

/* A member of an enumeration, by its name. The first name stands for any that is unknown. */
#define WIRE_CHOICE(wire, key, member, names)                                                \
	do {                                                                                 \
		const int chosen = wire_choice(wire, key, member, names, ARRAY_SIZE(names)); \
		if ((wire).reads)                                                            \
			(member) = chosen;                                                   \
	} while (0)
int wire_choice(struct wire wire, const char *key, int choice, const char *const *names, int nr);

/* A bit for each name in a list. A reader passes over names that it does not know. */
void wire_set(struct wire wire, const char *key, unsigned int *set, const char *const *names,
	      int nr, unsigned int flags);

/* An object within this one. With @is_there, it may be null, and a reader sets that. */
struct wire wire_object(struct wire wire, const char *key, bool *is_there);

struct wire wire_list(struct wire wire, const char *key, unsigned int flags);
struct wire wire_item(struct wire list, size_t index);
/* A whole list of numbers, of which a reader takes as many as there are. */
void wire_numbers(struct wire list, unsigned long long *numbers, size_t nr);

/* A reader allocates the items of a list, which are then the caller's to free. */
#define WIRE_ITEMS(list, items, nr) \
	((list).reads ? (items) = wire_allocate(list, sizeof(*(items)), &(nr)) : (items))
void *wire_allocate(struct wire list, size_t item_size, size_t *ret_nr);
