/* SPDX-License-Identifier: GPL-2.0-only */
/* The words that users see for the scheduler's enumerations. */
#pragma once

#include "policy/counters.h"
#include "policy/mechanism.h"

extern const char *const mechanism_names[NR_MECHANISMS];
extern const char *const role_names[NR_ROLES];
extern const char *const boost_reason_names[NR_BOOST_REASONS];

struct mechanism_list {
	char text[16 * NR_MECHANISMS];
};

/* Spells out a set of MECHANISM_BIT()s: "scatter, boost", or "none". */
struct mechanism_list mechanism_list(unsigned int mechanisms);

/* Returns the MECHANISM_BIT() of a name, or 0 if no mechanism has it. */
unsigned int mechanism_from_name(const char *name);
const char *overflow_name(enum overflow overflow);
