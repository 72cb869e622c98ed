/* SPDX-License-Identifier: GPL-2.0-only */
/* What the daemon tells its clients, and the history keeps: a snapshot's daemon and sched. */
#pragma once

#include "stats/snapshot.h"

/* A line of ASCII from malloc(), or NULL without memory. */
char *report_daemon_json(const struct snapshot *snapshot);

/*
 * Fills in the snapshot's has_daemon, daemon and sched. Returns 0, -EPROTONOSUPPORT for another
 * schema, -EBADMSG for anything else that is not such a document, or -ENOMEM.
 */
int report_parse_daemon_json(const char *text, size_t size, struct snapshot *snapshot);

struct json_t;

/* The parts that other documents share. They follow the rules of pack.h. */
struct json_t *daemon_json_state(const struct snapshot *snapshot);
struct json_t *daemon_json_decisions(struct decisions decisions);

/* @known is NULL for a vCPU or a VM that the daemon does not know. */
struct json_t *daemon_json_vcpu(unsigned int index, pid_t tid, const struct sched_vcpu *known);
struct json_t *daemon_json_put_terms_and_counters(struct json_t *object,
						  const struct sched_vm *known);
