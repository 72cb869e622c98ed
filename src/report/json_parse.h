/* SPDX-License-Identifier: GPL-2.0-only */
/* The inverse of report_daemon_json(). */
#pragma once

#include "stats/snapshot.h"

/*
 * Fills in the snapshot's has_daemon, daemon and sched. Returns 0, -EPROTONOSUPPORT for another
 * schema, -EBADMSG for anything else that is not such a document, or -ENOMEM.
 */
int report_parse_daemon_json(const char *text, size_t size, struct snapshot *snapshot);
