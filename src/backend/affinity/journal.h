/* SPDX-License-Identifier: GPL-2.0-only */
/* The record of every mask that the affinity backend has narrowed; see docs/internals.md. */
#pragma once

#include <sched.h>
#include <stdint.h>
#include <sys/types.h>

#include "host/kernel.h"

#define JOURNAL_VERSION 1

enum hold_state {
	HOLD_KEPT,
	HOLD_STAGED,  /* its mask changes at the next commit */
	HOLD_LEAVING, /* it gets its own mask back at the next commit */
};

/* One narrowed thread. */
struct hold {
	pid_t tid;
	pid_t pid;
	uint64_t start_ticks; /* tells it from a later thread with the same id */
	uint64_t since_ticks; /* threads that are older cannot have inherited a mask from it */
	cpu_set_t pin;	      /* its own mask; empty if it had none */
	cpu_set_t given;
	/* While a change is under way, it may have one of these instead. Otherwise they are empty.
	 */
	cpu_set_t before;
	cpu_set_t seat;

	/* Not in the file. */
	enum hold_state state;
	cpu_set_t cpuset; /* when it was narrowed */
};

struct journal {
	struct boot_id boot;
	struct hold *holds; /* sorted by tid */
	size_t nr_holds;
	char damage[96]; /* the first thing that was wrong with the text, if any */
};

/* Returns text from malloc(), or NULL. */
char *journal_format(const struct journal *journal);

/*
 * Takes any bytes, and touches nothing else. The journal starts zeroed and is the caller's to free.
 * Returns 0, -ENOMEM, -EPROTONOSUPPORT for another version, or -EBADMSG: then it has the records
 * that are intact, provided that the first line is.
 */
int journal_parse(const char *text, size_t size, struct journal *journal);

void journal_free(struct journal *journal);
